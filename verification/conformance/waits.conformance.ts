import { randomUUID } from "node:crypto";
import { beforeAll, describe, expect, test } from "@jest/globals";
import { GateAnswer, GateKind } from "@weir/sdk/proto";
import { eventually } from "../../integration-tests/support/driver.js";
import { type Service, startService, stubs } from "../../integration-tests/support/index.js";
import { type Client, EACH_DRIVER, type Fields } from "./support/driver.js";
import {
  ATTEMPT,
  digestOf,
  parallel,
  type Scripted,
  type ScriptOptions,
  startScript,
  step,
  trying,
} from "./support/scripts.js";
import { define, serve, start, stateOf } from "./support/workflows.js";

const GO = { waitForSignal: { name: "go" } };

let service: Service;
beforeAll(async () => {
  service = await startService();
});

describe.each(EACH_DRIVER)("%s", (_name, driver) => {
  let client: Client;
  beforeAll(async () => {
    client = await driver.connect(service.grpcAddress);
  });
  const begin = (script: Fields[], options?: ScriptOptions): Promise<Scripted> =>
    startScript({ service, driver, client }, script, options);

  const go = (runId: string): Promise<unknown> =>
    client("signal", { runId, name: "go", dataJson: '{"n":1}' });

  /** Checks that a wait frees the only slot, uses no attempt and shows no error, and returns its result and the keys. */
  async function suspendedAt(wait: Fields, end: (agent: Scripted) => Promise<unknown>): Promise<unknown[]> {
    const options = { slots: 1, task: { retry: { maxAttempts: 1 } } };
    const agent = await begin([step("before"), trying(wait), ATTEMPT], options);
    await agent.suspended();
    await stateOf(client, await start(client, agent.workflow, { script: [] }));
    await end(agent);
    const [, [result], attempt] = (await agent.results()) as [unknown, unknown[], number];
    expect([attempt, driver.seen("caught", agent.runId)]).toEqual([1, []]);
    expect(agent.calls().filter((name) => name === "before")).toHaveLength(1);
    return [result, ...(await agent.keys()).slice(1)];
  }

  test("a sleep suspends its handler", async () => {
    const beganMs = Date.now();
    expect(await suspendedAt({ do: "sleep", ms: 2000 }, async () => {})).toEqual([null, "sleep:"]);
    expect(Date.now() - beganMs).toBeGreaterThanOrEqual(2000);
  });

  test("a wait for a signal does, also inside a step", async () => {
    const wait = step("tool", [{ do: "signal", name: "go" }]);
    expect(await suspendedAt(wait, ({ runId }) => go(runId))).toEqual([[{ n: 1 }], "tool/signal:go", "tool"]);
  });

  test.each([
    [undefined, GateKind.DECISION, GateAnswer.REJECT, { approved: false, data: { by: "me" } }],
    ["approval", GateKind.APPROVAL, GateAnswer.APPROVE, { approved: true, data: { by: "me" } }],
    ["input", GateKind.INPUT, GateAnswer.INPUT, { by: "me" }],
  ])(
    "a gate of the kind %s does, under a key that covers what it asks",
    async (kind, number, answer, result) => {
      const prompt = "Refund 5 €?";
      const answered = await suspendedAt({ do: "ask", name: "refund", kind, prompt }, async (agent) => {
        expect((await agent.status())?.wait).toMatchObject({ name: "refund", prompt });
        const payload = { case: "dataJson", value: '{"by":"me"}' } as const;
        await stubs(service).workflows.answerGate({ run: agent.run, answer, payload });
      });
      expect(answered).toEqual([result, `ask:refund:${digestOf(`${number}:${prompt}`)}`]);
    },
  );

  test("a child does, and is started once", async () => {
    const workflow = await define(service, GO);
    const ended = await suspendedAt({ do: "run", workflow, value: { given: true } }, ({ runId }) =>
      eventually(async () => {
        const { runs } = await stubs(service).workflows.listRuns({ startedByRunId: runId });
        expect(runs).toHaveLength(1);
        await go(runs[0]?.id ?? "");
      }),
    );
    expect(ended).toEqual([{ given: true, n: 1 }, `run:${workflow}`]);
  });

  test("a wait for a quorum of runs does, by keys that nobody has dispatched yet", async () => {
    const workflow = await define(service, GO);
    const [key, absent] = [randomUUID(), randomUUID()];
    const ended = await suspendedAt({ do: "runs", ids: [absent, key], byKey: true, quorum: 1 }, async () =>
      go((await client("dispatch", { workflow, key, inputJson: "{}" })).runId as string),
    );
    expect(ended).toEqual([{ [key]: { n: 1 } }, "runs:"]);
  });

  test("parallel waits suspend together, and each ends by itself", async () => {
    const waits = parallel({ do: "signal", name: "go" }, { do: "signal", name: "a/b" });
    const ended = await suspendedAt(waits, async (agent) => {
      await client("signal", { runId: agent.runId, name: "a/b", dataJson: '{"n":2}' });
      await eventually(async () => expect(await agent.keys()).toContain("signal:a%2Fb"));
      await agent.suspended();
      await go(agent.runId);
    });
    expect(ended).toEqual([[{ n: 1 }, { n: 2 }], "signal:a%2Fb", "signal:go"]);
  });

  test("each wait has a timeout that can be caught, and takes a name", async () => {
    const workflow = await define(service, GO);
    const waits = [
      { do: "signal" },
      { do: "ask" },
      { do: "run", workflow, value: {} },
      { do: "runs", ids: [await start(client, workflow)] },
    ].map((wait) => trying({ ...wait, name: "n", timeoutMs: 200 }));
    const agent = await begin([parallel(...waits), { do: "sleep", ms: 1, name: "n" }]);
    const keys = ["signal:n", `ask:n:${digestOf(`${GateKind.DECISION}:`)}`, "run:n", "runs:n"];
    expect(await agent.results()).toMatchObject([
      keys.map((key) => ({ error: "step", step: key, reason: "timed_out" })),
      null,
    ]);
    expect((await agent.keys()).at(-1)).toBe("sleep:n");
  });

  test("a timeout that is not caught fails the run, and a retry waits anew", async () => {
    const agent = await begin([{ do: "signal", name: "go", timeoutMs: 100 }]);
    await expect(agent.results()).rejects.toMatchObject({ reason: "timed_out" });
    await go(agent.runId);
    await stubs(service).workflows.retryRun({ run: agent.run });
    expect(await agent.results()).toEqual([{ n: 1 }]);
  });

  test("a child's failure can be caught, and so can a workflow that does not exist", async () => {
    const workflow = await define(service, { task: { handler: "fail" } });
    await serve(client, workflow);
    const value = { message: "no", permanent: true };
    const agent = await begin(
      [workflow, "nowhere"].map((name) => trying({ do: "run", workflow: name, value })),
    );
    expect(await agent.results()).toMatchObject([
      { error: "step", reason: "dependency_failed" },
      { error: "other", message: expect.stringContaining("nowhere") },
    ]);
  });
});
