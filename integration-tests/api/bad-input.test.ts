import { expect, test } from "@jest/globals";
import { type JsonObject } from "@bufbuild/protobuf";
import { Code } from "@connectrpc/connect";
import { FailureReason, RunStatus } from "@weir/sdk/proto";
import { forEach, quorum, range, start, task, workflow } from "../support/definitions.js";
import { byId, byKey, byName, overBothProtocols, refusal } from "../support/driver.js";

const MIB = 1024 * 1024;
const simple = workflow([task("a")]);
const nested = (depth: number) => `${'{"a":'.repeat(depth)}1${"}".repeat(depth)}`;
const text = (bytes: number) => ({ text: "x".repeat(bytes - '{"text":""}'.length) });

overBothProtocols((connect) => {
  test.each<[string, JsonObject[], JsonObject, RegExp]>([
    ["no name", [task("a")], { name: "" }, /definition\.name/],
    ["no steps", [], {}, /definition\.steps/],
    ["a step of no kind", [task("a"), {}], {}, /steps\[1\]/],
    ["a task without a handler", [{ task: {} }], {}, /steps\[0\]\.task\.handler/],
    ["two steps of one name", [task("a"), task("a")], {}, /steps\[1\]\.name/],
    ["a jump to no step", [task("a", { nextSteps: ["typo"] })], {}, /next_steps.*typo/],
    ["a negative limit", [task("a")], { budget: { maxCostUnits: -1 } }, /budget\.max_cost_units/],
    ["a group that no step starts", [{ waitForWorkflows: { groupKey: "typo" } }], {}, /group_key.*typo/],
    [
      "a wait with two sources",
      [{ waitForWorkflows: { stateKey: "a", runIds: ["b"] } }],
      {},
      /wait_for_workflows/,
    ],
    ["a quorum of 0", [{ waitForWorkflows: { stateKey: "ids", ...quorum(0) } }], {}, /quorum/],
    ["a quorum above its list", [{ waitForSignals: { names: ["a"], ...quorum(2) } }], {}, /quorum/],
    ["a bad child", [start([{ task: {} }])], {}, /start_workflows\.definition\.steps\[0\]/],
  ])("a definition with %s is refused, and nothing is stored", async (_, steps, fields, path) => {
    const weir = connect();
    const definition = workflow(steps, fields);
    expect((await refusal(weir.dispatch(definition), Code.InvalidArgument)).rawMessage).toMatch(path);
    expect(
      (await refusal(weir.workflows.registerWorkflow({ definition }), Code.InvalidArgument)).rawMessage,
    ).toMatch(path);
    expect((await weir.workflows.listRuns({})).runs).toEqual([]);
    await refusal(weir.workflows.dispatch(byName("test")), Code.NotFound);
  });

  test.each(["[1]", "null", '{"a":', '{"a":1} x'])(
    "%s is neither an input nor a signal's data",
    async (json) => {
      const weir = connect();
      expect((await refusal(weir.dispatch(simple, json), Code.InvalidArgument)).rawMessage).toContain(
        "input_json",
      );
      const run = await weir.dispatch(simple);
      expect((await refusal(weir.signal(run, "go", json), Code.InvalidArgument)).rawMessage).toContain(
        "data_json",
      );
    },
  );

  test("an input as a Struct refuses a number that it may have rounded", async () => {
    const initialState = { case: "input" as const, value: { id: 2 ** 53 } };
    await refusal(connect().dispatch(simple, {}, { initialState }), Code.InvalidArgument);
  });

  test("an unknown run, key or workflow is not found", async () => {
    const weir = connect();
    for (const run of [byId({ id: "unknown" }), byKey("unknown")]) {
      await refusal(weir.workflows.getRun(run), Code.NotFound);
      await refusal(weir.workflows.signal({ ...run, name: "go" }), Code.NotFound);
      await refusal(weir.workflows.cancelRun(run), Code.NotFound);
      await refusal(weir.workflows.retryRun(run), Code.NotFound);
      await refusal(weir.workflows.setBudget({ ...run, budget: {} }), Code.NotFound);
    }
    await refusal(weir.workflows.dispatch(byName("unknown")), Code.NotFound);
  });

  test("a malformed token is refused, and the results beside it are not recorded", async () => {
    const weir = connect();
    const run = await weir.dispatch(simple);
    const outcome = { case: "outputJson" as const, value: "{}" };
    const results = [(await weir.lease("a")).token, "garbage"].map((token) => ({ token, outcome }));
    await refusal(weir.workers.reportTasks({ results }), Code.InvalidArgument);
    expect((await weir.get(run)).status).toBe(RunStatus.RUNNING);
    await refusal(weir.workflows.listRuns({ pageToken: "garbage" }), Code.InvalidArgument);
  });

  test("JSON may nest 100 deep and no deeper", async () => {
    const weir = connect();
    expect((await weir.dispatch(simple, nested(100))).stateJson).toBe(nested(100));
    for (const depth of [101, 100_000])
      await refusal(weir.dispatch(simple, nested(depth)), Code.InvalidArgument);
  });

  test("a state may have 3 MiB and no more", async () => {
    const weir = connect();
    const run = await weir.dispatch(simple, text(3 * MIB));
    await weir.work("a", { more: 1 });
    expect((await weir.failure(run)).reason).toBe(FailureReason.CEILING_REACHED);
    await expect(weir.dispatch(simple, text(3 * MIB + 1))).rejects.toMatchObject({
      code: Code.FailedPrecondition,
      rawMessage: expect.stringContaining(String(3 * MIB)),
    });
  });

  test("a request above 8 MiB is refused in a way that invites no retry", async () => {
    const error = await refusal(connect().dispatch(simple, text(9 * MIB)), Code.InvalidArgument);
    expect(error.rawMessage).toContain(`the limit is ${8 * MIB}`);
  });

  test.each<[string, JsonObject, unknown[]]>([
    ["100,000 items", forEach(), range(100_001)],
    ["10,000 runs to start", start([task("a")]), range(10_001)],
    [
      "10,000 runs to wait for",
      { waitForWorkflows: { stateKey: "items" } },
      range(10_001).map((n) => String(n).padStart(40, "0")),
    ],
  ])("more than %s fail a run that has no budget", async (_, step, items) => {
    expect((await connect().outcome([step], { items })).failure!.reason).toBe(FailureReason.CEILING_REACHED);
  });

  test("a run of the 32nd generation may start no more", async () => {
    const weir = connect();
    const deep = (depth: number): JsonObject => (depth === 0 ? task("a") : start([deep(depth - 1)]));
    const input = (depth: number): object => (depth === 0 ? {} : { items: [input(depth - 1)] });
    let run = await weir.outcome([deep(33)], input(33));
    for (let generation = 0; generation < 32; generation++) {
      run = await weir.ended({ id: (await weir.result(run)).started_workflow_ids[0] });
    }
    expect((await weir.failure(run)).reason).toBe(FailureReason.CEILING_REACHED);
  });

  test("a batch holds 1,000 calls, and a run 1,000 signals that it has not taken", async () => {
    const weir = connect();
    const run = await weir.dispatch(simple);
    async function signalMany(count: number) {
      const calls = range(count).map(() => ({
        call: { case: "signal" as const, value: { ...byId(run), name: "go" } },
      }));
      const kinds = [];
      for await (const { answers } of weir.workflows.batch({ calls }))
        kinds.push(...answers.map(({ answer }) => answer.case));
      return kinds;
    }
    await refusal(signalMany(1001), Code.InvalidArgument);
    expect(await signalMany(1000)).toEqual(Array(1000).fill("signal"));
    await refusal(weir.signal(run, "go"), Code.FailedPrecondition);
  });
});
