import { expect, test } from "@jest/globals";
import { type JsonObject } from "@bufbuild/protobuf";
import { Code, ConnectError } from "@connectrpc/connect";
import { FailureReason, RunStatus, WaitMode, WaitType } from "@weir/sdk/proto";
import { ALL, ANY, forEach, quorum, task, workflow } from "../support/definitions.js";
import { byId, overBothProtocols, stateOf } from "../support/driver.js";

const waitFor = (runs: { id: string }[], fields: JsonObject = {}) => ({
  waitForWorkflows: { runIds: runs.map(({ id }) => id), ...fields },
});

overBothProtocols((connect) => {
  test("a run waits for another without a worker, and gets its state under the result key", async () => {
    const weir = connect();
    const research = await weir.dispatch(workflow([task("plan"), forEach({ resultKey: "results" })]), {
      brief_id: 42,
    });
    const editorial = await weir.dispatch(
      workflow([{ waitForWorkflow: { runId: research.id, resultKey: "research" } }, task("draft")]),
    );
    expect((await weir.until(editorial, RunStatus.WAITING_FOR_WORKFLOWS)).wait).toMatchObject({
      type: WaitType.WORKFLOW,
      waitingFor: [research.id],
    });
    expect(await weir.poll("draft")).toEqual([]);
    await weir.work("plan", { items: ["a"] });
    await weir.work("item", { found: 1 });
    expect(stateOf(await weir.lease("draft"))).toEqual({ research: await weir.result(research) });
  });

  test("a dependency that has completed is merged at once", async () => {
    const weir = connect();
    const done = await weir.dependency();
    await done.complete({ a: 1, b: 1 });
    const run = await weir.outcome([{ waitForWorkflow: { runId: done.id } }], { b: 0, c: 0 });
    expect(stateOf(run)).toEqual({ a: 1, b: 1, c: 0 });
  });

  test("all waits for every one, shows its progress, and maps ids to states", async () => {
    const weir = connect();
    const [a, b, c] = await weir.threeDependencies();
    const run = await weir.dispatch(
      workflow([waitFor([a, b, c], { ...ALL, resultKey: "dependencies" }), task("publish")]),
    );
    await c.complete({ summary: "c" });
    await a.complete({ summary: "a" });
    expect((await weir.until(run, ({ wait }) => wait?.matchedCount === 2)).wait).toMatchObject({
      mode: WaitMode.ALL,
      waitingFor: [a.id, b.id, c.id],
      matched: [a.id, c.id],
      remaining: [b.id],
    });
    await b.complete({ summary: "b" });
    expect(stateOf(await weir.lease("publish"))).toEqual({
      dependencies: { [a.id]: { summary: "a" }, [b.id]: { summary: "b" }, [c.id]: { summary: "c" } },
    });
  });

  test("states merge in the order of the list, not of completion", async () => {
    const weir = connect();
    const [a, b] = await weir.threeDependencies();
    const run = await weir.dispatch(workflow([waitFor([a, b])]));
    await b.complete({ last: "b" });
    await a.complete({ last: "a", a: 1 });
    expect(await weir.result(run)).toEqual({ last: "b", a: 1 });
  });

  test("a quorum resumes without the rest, which carry on", async () => {
    const weir = connect();
    const [a, b, c] = await weir.threeDependencies();
    const run = await weir.dispatch(
      workflow([waitFor([a, b, c], { ...quorum(2), resultKey: "dependencies" })]),
    );
    await c.complete({ n: 3 });
    await a.complete({ n: 1 });
    expect(await weir.result(run)).toEqual({ dependencies: { [a.id]: { n: 1 }, [c.id]: { n: 3 } } });
    expect((await weir.get(b)).status).toBe(RunStatus.RUNNING);
  });

  test("of several already complete, any takes the first in the list and a quorum takes them all", async () => {
    const weir = connect();
    const [a, b, c] = await weir.threeDependencies();
    await c.complete();
    await b.complete();
    const taken = async (mode: JsonObject) =>
      stateOf(await weir.outcome([waitFor([a, b, c], { ...mode, resultKey: "got" })])).got;
    expect(await taken(ANY)).toEqual({ [b.id]: {} });
    expect(await taken(quorum(1))).toEqual({ [b.id]: {}, [c.id]: {} });
  });

  test("ids come from the state, as one id or a list", async () => {
    const weir = connect();
    const [a, b, c] = await weir.threeDependencies();
    const waiting = (step: JsonObject, ids: unknown) => weir.dispatch(workflow([step]), { ids });
    const followUp = await waiting({ waitForWorkflow: { stateKey: "ids", resultKey: "parent" } }, b.id);
    const aggregator = await waiting({ waitForWorkflows: { stateKey: "ids", ...ANY, resultKey: "winner" } }, [
      a.id,
      b.id,
      c.id,
    ]);
    const single = await waiting({ waitForWorkflows: { stateKey: "ids", resultKey: "all" } }, b.id);
    await a.fail();
    await b.complete({ n: 2 });
    expect((await weir.result(followUp)).parent).toEqual({ n: 2 });
    expect((await weir.result(aggregator)).winner).toEqual({ [b.id]: { n: 2 } });
    expect((await weir.result(single)).all).toEqual({ [b.id]: { n: 2 } });
  });

  test("a repeated id counts once", async () => {
    const weir = connect();
    const [a, b] = await weir.threeDependencies();
    await a.complete();
    const run = await weir.dispatch(workflow([{ waitForWorkflows: { stateKey: "ids", ...quorum(2) } }]), {
      ids: [a.id, a.id, b.id],
    });
    expect((await weir.until(run, ({ wait }) => wait?.matchedCount === 1)).wait).toMatchObject({
      totalCount: 2,
      remaining: [b.id],
    });
  });

  test.each(["fail", "cancel"] as const)(
    "a dependency's %s fails its waiters, and theirs in turn",
    async (end) => {
      const weir = connect();
      const [a, b] = await weir.threeDependencies();
      const waiter = await weir.dispatch(workflow([waitFor([a, b], ALL)]));
      const next = await weir.dispatch(workflow([{ waitForWorkflow: { runId: waiter.id } }]));
      await b[end]();
      expect(await weir.failure(waiter)).toMatchObject({
        reason: FailureReason.DEPENDENCY_FAILED,
        dependencyIds: [b.id],
      });
      expect(await weir.failure(next)).toMatchObject({
        reason: FailureReason.DEPENDENCY_FAILED,
        dependencyIds: [waiter.id],
      });
    },
  );

  test("a quorum fails once it is out of reach, and any once all have ended without success", async () => {
    const weir = connect();
    const [a, b, c] = await weir.threeDependencies();
    const two = await weir.dispatch(workflow([waitFor([a, b, c], quorum(2))]));
    const any = await weir.dispatch(workflow([waitFor([a, b, c], ANY)]));
    await a.fail();
    expect((await weir.until(two, ({ wait }) => wait?.failedCount === 1)).status).toBe(
      RunStatus.WAITING_FOR_WORKFLOWS,
    );
    await b.cancel();
    expect((await weir.failure(two)).dependencyIds).toEqual([a.id, b.id]);
    expect((await weir.until(any, ({ wait }) => wait?.failedCount === 2)).status).toBe(
      RunStatus.WAITING_FOR_WORKFLOWS,
    );
    await c.fail();
    expect((await weir.failure(any)).dependencyIds).toEqual([a.id, b.id, c.id]);
  });

  test("a retried dependency is active again, and a retried waiter looks afresh", async () => {
    const weir = connect();
    const [a, b] = await weir.threeDependencies();
    const all = await weir.dispatch(workflow([waitFor([a])]));
    const any = await weir.dispatch(workflow([waitFor([a, b], ANY)]));
    await a.fail();
    await weir.failure(all);
    await weir.until(any, ({ wait }) => wait?.failedCount === 1);
    await weir.workflows.retryRun(byId(a));
    await b.fail();
    await a.complete({ n: 1 });
    expect(await weir.result(any)).toEqual({ n: 1 });
    await weir.workflows.retryRun(byId(all));
    expect(await weir.result(all)).toEqual({ n: 1 });
  });

  test.each<[string, object, JsonObject, RunStatus]>([
    ["an empty list satisfies all", { ids: [] }, ALL, RunStatus.COMPLETED],
    ["an empty list fails any", { ids: [] }, ANY, RunStatus.FAILED],
    ["an empty list fails a quorum", { ids: [] }, quorum(1), RunStatus.FAILED],
    ["a missing key fails the run", {}, ALL, RunStatus.FAILED],
    ["an id that is no run's fails the run", { ids: ["typo"] }, ALL, RunStatus.FAILED],
    ["a value that is no id fails the run", { ids: [{ $ne: "" }] }, ANY, RunStatus.FAILED],
  ])("%s", async (_, input, mode, status) => {
    expect(
      (await connect().outcome([{ waitForWorkflows: { stateKey: "ids", ...mode } }], input)).status,
    ).toBe(status);
  });

  test("a literal id that is no run's is refused at dispatch", async () => {
    const weir = connect();
    const foreign = await connect().dependency();
    const error = await weir.dispatch(workflow([waitFor([foreign])])).catch((reason: ConnectError) => reason);
    expect(error).toMatchObject({ rawMessage: expect.stringContaining(foreign.id) });
    expect([Code.InvalidArgument, Code.NotFound]).toContain((error as ConnectError).code);
    expect((await weir.workflows.listRuns({})).runs).toEqual([]);
  });
});
