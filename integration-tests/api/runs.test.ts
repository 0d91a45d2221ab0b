import { expect, test } from "@jest/globals";
import { Code } from "@connectrpc/connect";
import { RunStatus, type BatchAnswer, type WatchRunResponse } from "@weir/sdk/proto";
import { range, signal, task, workflow } from "../support/definitions.js";
import { byId, byKey, eventually, inline, overBothProtocols, PATIENCE, refusal } from "../support/driver.js";

overBothProtocols((connect) => {
  test("a watcher follows a run live, without gaps, and can resume anywhere", async () => {
    const weir = connect();
    const run = await weir.dispatch(workflow([task("a"), signal("go")]), { n: 1 });
    const updates: WatchRunResponse[] = [];
    for await (const update of weir.workflows.watchRun(byId(run))) {
      updates.push(update);
      if (updates.length === 1) await weir.work("a");
      if (update.run?.status === RunStatus.WAITING_FOR_SIGNAL) await weir.signal(run, "go", { n: 2 });
    }
    const events = updates.flatMap((update) => update.events);
    expect(events.map(({ kind }) => kind.case)).toEqual([
      "runDispatched",
      "stepStarted",
      "taskLeased",
      "taskCompleted",
      "stepCompleted",
      "stepStarted",
      "signalReceived",
      "stepCompleted",
      "runCompleted",
    ]);
    expect(events.map(({ sequence }) => Number(sequence))).toEqual(range(9).map((n) => n + 1));
    expect(updates.map((update) => update.run?.stateJson).filter(Boolean)).toEqual(['{"n":2}']);
    for (const seen of [0, 3, 4, 9]) expect(await weir.events(run, BigInt(seen))).toEqual(events.slice(seen));
  });

  test("a held call returns the run as it is when its wait runs out", async () => {
    const weir = connect();
    const run = await weir.dispatch(workflow([task("a")]), {}, { wait: { nanos: 50_000_000 } });
    expect(run.status).toBe(RunStatus.RUNNING);
  });

  test("lists are newest first, without state, in pages, and filtered", async () => {
    const weir = connect();
    const ids: string[] = [];
    for (const n of range(5)) {
      const definition = workflow([signal("go")], { name: n < 2 ? "early" : "late" });
      const labels = { "a.b": n % 2 ? "odd" : "even", $all: "yes" };
      // The wait keeps the runs' times apart.
      ids.push((await weir.dispatch(definition, { n }, { labels, wait: { nanos: 3_000_000 } })).id);
    }
    const listed = async (filter: object) =>
      (await weir.workflows.listRuns(filter)).runs.map(({ id }) => ids.indexOf(id));
    expect(await listed({ workflowName: "early" })).toEqual([1, 0]);
    expect(await listed({ workflowName: "late", labels: { "a.b": "even", $all: "yes" } })).toEqual([4, 2]);

    const paged = [];
    let pageToken = "";
    do {
      const page = await weir.workflows.listRuns({ pageSize: 2, pageToken });
      expect(page.runs.length).toBeLessThanOrEqual(2);
      paged.push(...page.runs);
      pageToken = page.nextPageToken;
    } while (pageToken);
    expect(paged).toMatchObject(ids.toReversed().map((id) => ({ id, stateJson: "" })));

    await weir.signal({ id: ids[1]! }, "go");
    await weir.workflows.cancelRun(byId({ id: ids[3]! }));
    await eventually(async () =>
      expect(await listed({ statuses: [RunStatus.COMPLETED, RunStatus.CANCELLED] })).toEqual([3, 1]),
    );
  });

  test("cancelling revokes leases, is safe to repeat, and nothing revives the run", async () => {
    const weir = connect();
    const run = await weir.dispatch(workflow([task("a")]));
    const leased = await weir.lease("a");
    await weir.workflows.cancelRun({ ...byId(run), reason: "not needed" });
    await weir.workflows.cancelRun({ ...byId(run), reason: "again" });
    expect((await weir.workers.heartbeat({ tokens: [leased.token] })).staleTokens).toEqual([leased.token]);
    expect(await weir.complete(leased, { n: 1 })).toBe("stale");
    await refusal(weir.signal(run, "go"), Code.FailedPrecondition);
    await refusal(weir.workflows.retryRun(byId(run)), Code.FailedPrecondition);
    await refusal(weir.workflows.setBudget({ ...byId(run), budget: {} }), Code.FailedPrecondition);
    expect(await weir.get(run)).toMatchObject({
      status: RunStatus.CANCELLED,
      cancelReason: "not needed",
      stateJson: "{}",
    });
  });

  test("a retry resumes at the step that failed, with its usage; a completed run is final", async () => {
    const weir = connect();
    const run = await weir.dispatch(workflow([task("a"), task("b")]));
    await refusal(weir.workflows.retryRun(byId(run)), Code.FailedPrecondition);
    await weir.work("a", { a: 1 });
    await weir.fail(await weir.lease("b"));
    const retried = (await weir.workflows.retryRun(byId(run))).run!;
    expect(retried).toMatchObject({
      status: RunStatus.RUNNING,
      currentStep: "b",
      budget: { usage: { transitions: 1 } },
    });
    expect(retried.failure).toBeUndefined();
    await weir.work("b", { b: 2 });
    expect(await weir.result(run)).toEqual({ a: 1, b: 2 });
    await refusal(weir.workflows.cancelRun(byId(run)), Code.FailedPrecondition);
  });

  test("the calls of a batch succeed and fail on their own", async () => {
    const weir = connect();
    const waiting = await weir.dispatch(workflow([signal("go")]));
    const tight = await weir.dispatch(workflow([signal("go")], { budget: { maxTransitions: 0 } }));
    const answers: BatchAnswer["answer"][] = [];
    const calls = [
      { case: "getRun" as const, value: { ...byId(waiting), wait: PATIENCE } },
      { case: "dispatch" as const, value: inline(workflow([task("a")])) },
      { case: "dispatch" as const, value: inline(workflow([])) },
      { case: "signal" as const, value: { ...byId(waiting), name: "go" } },
      { case: "signal" as const, value: { ...byId(tight), name: "go" } },
      { case: "getRun" as const, value: byKey("unknown") },
      { case: undefined },
    ].map((call) => ({ call }));
    for await (const response of weir.workflows.batch({ calls })) {
      for (const { index, answer } of response.answers) answers[index] = answer;
    }
    expect(answers).toMatchObject([
      { case: "getRun", value: { run: { status: RunStatus.COMPLETED } } },
      { case: "dispatch", value: { created: true } },
      { case: "error", value: { code: Code.InvalidArgument, message: expect.stringContaining("steps") } },
      { case: "signal", value: { duplicate: false } },
      { case: "error", value: { code: Code.FailedPrecondition, budget: { limitName: "max_transitions" } } },
      { case: "error", value: { code: Code.NotFound } },
      { case: "error", value: { code: Code.InvalidArgument } },
    ]);
  });
});
