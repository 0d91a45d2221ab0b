import { randomUUID } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join, parse } from "node:path";
import { fromJsonString } from "@bufbuild/protobuf";
import { beforeAll, describe, expect, test } from "@jest/globals";
import { WorkflowSchema } from "@weir/sdk/proto";
import { type Service, startService, stubs } from "../../integration-tests/support/index.js";
import { type Client, EACH_DRIVER } from "./support/driver.js";
import { define, historyOf, start, stateOf } from "./support/workflows.js";

const WORKFLOWS = join(__dirname, "workflows");
const BUILT = readdirSync(WORKFLOWS).map((file) => parse(file).name);
const GREET = { built: "greeting", inputJson: "{}" };

function written(built: string): ReturnType<typeof fromJsonString<typeof WorkflowSchema>> {
  return fromJsonString(WorkflowSchema, readFileSync(join(WORKFLOWS, `${built}.json`), "utf8"));
}

let service: Service;
beforeAll(async () => {
  service = await startService();
});

test("one of the workflows has every kind of step", () => {
  const step = WorkflowSchema.field.steps.message;
  const kinds = step?.oneofs[0]?.fields.map(({ localName }) => localName);
  expect(new Set(written("everything").steps.map(({ kind }) => kind.case))).toEqual(new Set(kinds));
});

describe.each(EACH_DRIVER)("%s", (_name, driver) => {
  let client: Client;
  beforeAll(async () => {
    client = await driver.connect(service.grpcAddress);
  });

  test.each(BUILT)("builds %s with the hash of the written definition", async (built) => {
    const plain = stubs(service, "gRPC", "written").workflows;
    const { definitionHash } = await plain.registerWorkflow({ definition: written(built) });
    const apart = await driver.connect(service.grpcAddress, { namespace: randomUUID() });
    expect(await apart("register", { built })).toEqual({ definitionHash });
  });

  test("starts one run for a key, however many dispatch it at once", async () => {
    const key = randomUUID();
    const answers = await Promise.all(
      Array.from({ length: 20 }, () => client("dispatch", { ...GREET, key })),
    );
    expect(new Set(answers.map(({ runId }) => runId)).size).toBe(1);
    expect(answers.filter(({ created }) => created)).toHaveLength(1);

    const other = { ...GREET, key, inputJson: '{"other":1}' };
    expect(await client("dispatch", other)).toEqual({ ...answers[0], created: false, mismatch: true });
    await expect(client("dispatch", { ...other, rejectMismatch: true })).rejects.toMatchObject({
      type: "call",
      code: "already_exists",
    });
  });

  test("starts a run for each dispatch without a key", async () => {
    const [first, second] = [await client("dispatch", GREET), await client("dispatch", GREET)];
    expect([first.created, second.created]).toEqual([true, true]);
    expect(first.runId).not.toBe(second.runId);
  });

  test("delivers a signal once for its id, and waits for the result", async () => {
    const wait = (name: string): { waitForSignal: { name: string } } => ({ waitForSignal: { name } });
    const runId = await start(client, await define(service, wait("a"), wait("a"), wait("a")), { x: 0 });
    const state = stateOf(client, runId);
    const signal = (dataJson: string, signalId?: string): Promise<unknown> =>
      client("signal", { runId, name: "a", dataJson, signalId });
    expect(await signal('{"first":1}', "one")).toEqual({ duplicate: false });
    expect(await signal('{"first":2}', "one")).toEqual({ duplicate: true });
    expect(await signal('{"second":1}')).toEqual({ duplicate: false });
    expect(await signal('{"third":1}')).toEqual({ duplicate: false });
    expect(await state).toEqual({ x: 0, first: 1, second: 1, third: 1 });
  });

  test("gives a refused call its type and budget, alone or among other calls", async () => {
    const large = { ...GREET, inputJson: '{"text":"0123456789"}', maxStateBytes: 20 };
    const budget = { limitName: "max_state_bytes", limit: 20, needed: 21 };
    const refusal = { type: "budget", code: "failed_precondition", budget };
    await expect(client("dispatch", large)).rejects.toMatchObject(refusal);
    expect(
      await Promise.allSettled([
        client("dispatch", large),
        client("dispatch", GREET),
        client("dispatch", { workflow: "unknown", inputJson: "{}" }),
        client("signal", { runId: "any", name: "", dataJson: "{}" }),
      ]),
    ).toMatchObject([
      { reason: refusal },
      { value: { created: true } },
      { reason: { type: "call", code: "not_found" } },
      { reason: { type: "call", code: "invalid_argument" } },
    ]);
  });

  test("tells a cancelled run from one that broke its budget", async () => {
    const { runId } = await client("dispatch", GREET);
    await client("cancel", { runId, reason: "plus besoin ✂" });
    await expect(stateOf(client, runId)).rejects.toMatchObject({
      type: "run_cancelled",
      reason: "plus besoin ✂",
    });

    const workflow = await define(service, { forEach: { itemsKey: "items", task: { handler: "echo" } } });
    const tight = await client("dispatch", { workflow, inputJson: '{"items":[]}', maxStateBytes: 12 });
    await expect(stateOf(client, tight.runId)).rejects.toMatchObject({
      type: "run_failed",
      reason: "budget_exceeded",
      budget: { limitName: "max_state_bytes", limit: 12 },
    });
  });

  test("keeps namespaces apart", async () => {
    const key = randomUUID();
    const apart = await driver.connect(service.grpcAddress, { namespace: "apart" });
    const { runId } = await client("dispatch", { ...GREET, key });
    await expect(stateOf(apart, runId)).rejects.toMatchObject({ code: "not_found" });
    expect(await apart("dispatch", { ...GREET, key })).toMatchObject({ created: true });
  });

  test("watches from a given event", async () => {
    const { runId } = (await client("dispatch", GREET)) as { runId: string };
    await client("signal", { runId, name: "hello", dataJson: "{}" });
    await client("watch", { runId, afterSequence: 2 });
    const sequences = (await historyOf(service, runId)).map(({ sequence }) => Number(sequence));
    expect(driver.seen("event", runId).map(({ sequence }) => sequence)).toEqual(sequences.slice(2));
  });
});
