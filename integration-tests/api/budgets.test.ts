import { expect, test } from "@jest/globals";
import { type JsonObject } from "@bufbuild/protobuf";
import { Code } from "@connectrpc/connect";
import { BudgetExceededSchema, FailureReason, RunStatus, type Run } from "@weir/sdk/proto";
import { AT_ONCE, delay, forEach, range, signal, start, task, workflow } from "../support/definitions.js";
import { byId, Driver, inline, overBothProtocols, refusal, stateOf } from "../support/driver.js";

async function breach(weir: Driver, run: Run) {
  const { reason, budget } = await weir.failure(run);
  expect(reason).toBe(FailureReason.BUDGET_EXCEEDED);
  return [budget!.limitName, Number(budget!.limit), Number(budget!.needed)];
}

overBothProtocols((connect) => {
  test("a planner within all five limits completes, and shows its usage", async () => {
    const weir = connect();
    const budget = {
      maxTransitions: 20,
      maxForEachItems: 12,
      maxStateBytes: 32768,
      maxCostUnits: 40,
      maxStartedWorkflows: 8,
    };
    const run = await weir.dispatch(workflow([task("plan"), forEach({ resultKey: "results" })], { budget }));
    await weir.work("plan", { items: range(12), note: "żółć" });
    for (const item of await weir.leaseMany("item", 12)) await weir.complete(item);
    const ended = await weir.ended(run);
    expect(stateOf(ended).results.succeeded).toBe(12);
    expect(ended.budget).toMatchObject({
      limits: { ...budget, maxCostUnits: 40n },
      usage: {
        transitions: 2,
        costUnits: 13n,
        startedWorkflows: 0,
        stateBytes: Buffer.byteLength(ended.stateJson),
      },
    });
  });

  test("usage is shown without limits, and waits, delays and starts cost nothing", async () => {
    const weir = connect();
    const run = await weir.dispatch(workflow([delay("0s"), start([delay("0s")]), signal("go")]), {
      items: [1, 2],
    });
    await weir.signal(run, "go");
    expect((await weir.ended(run)).budget!.usage).toMatchObject({
      transitions: 3,
      costUnits: 0n,
      startedWorkflows: 2,
    });
  });

  test("max_transitions stops a loop before the step that it cannot take", async () => {
    const weir = connect();
    const run = await weir.dispatch(
      workflow([task("plan", { nextSteps: ["plan"] })], { budget: { maxTransitions: 3 } }),
    );
    for (const round of range(3)) await weir.work("plan", { round, _next_step: "plan" });
    expect(await breach(weir, run)).toEqual(["max_transitions", 3, 4]);
    expect(stateOf(await weir.get(run))).toEqual({ round: 2 });
    expect(await weir.eventsOf(run, "taskLeased")).toHaveLength(3);
  });

  test("max_for_each_items fails before any item is handed out", async () => {
    const weir = connect();
    const run = await weir.outcome([forEach()], { items: range(13) }, { budget: { maxForEachItems: 12 } });
    expect(await breach(weir, run)).toEqual(["max_for_each_items", 12, 13]);
    expect(await weir.poll("item")).toEqual([]);
  });

  test("max_state_bytes counts compact UTF-8, and refuses a dispatch without making a run", async () => {
    const weir = connect();
    const dispatch = (maxStateBytes: number) =>
      weir.workflows.dispatch({
        ...inline(workflow([task("a")], { budget: { maxStateBytes } }), '{ "a": "€" }'),
        idempotencyKey: "k",
      });
    const error = await refusal(dispatch(10), Code.FailedPrecondition);
    expect(error.findDetails(BudgetExceededSchema)).toMatchObject([
      { limitName: "max_state_bytes", limit: 10n, needed: 11n },
    ]);
    expect((await dispatch(11)).created).toBe(true);
  });

  test("an output that does not fit is kept, and applied without being paid for again once it does", async () => {
    const weir = connect();
    const run = await weir.dispatch(workflow([task("write")], { budget: { maxStateBytes: 20 } }));
    const output = { text: "x".repeat(10) };
    await weir.work("write", output);
    expect(await breach(weir, run)).toEqual(["max_state_bytes", 20, 21]);
    expect(stateOf(await weir.get(run))).toEqual({});
    expect(await weir.eventsOf(run, "taskCompleted")).toMatchObject([{ outputJson: JSON.stringify(output) }]);

    await weir.workflows.setBudget({ ...byId(run), budget: { maxStateBytes: 21 } });
    await weir.workflows.retryRun(byId(run));
    expect(await weir.result(run)).toEqual(output);
    expect((await weir.get(run)).budget!.usage!.costUnits).toBe(1n);
  });

  test("max_cost_units stops a costly loop that max_transitions would allow", async () => {
    const weir = connect();
    const budget = { maxTransitions: 20, maxCostUnits: 40 };
    const run = await weir.dispatch(
      workflow([task("model", { costUnits: 15, nextSteps: ["model"] })], { budget }),
    );
    await weir.work("model", { _next_step: "model" });
    await weir.work("model", { _next_step: "model" });
    expect(await weir.poll("model")).toEqual([]);
    expect(await breach(weir, run)).toEqual(["max_cost_units", 40, 45]);
  });

  test.each<[string, JsonObject, bigint, bigint | undefined, bigint]>([
    ["1 by default", {}, 0n, undefined, 1n],
    ["what its handler declares", {}, 7n, undefined, 7n],
    ["what its step says, before its handler", { costUnits: 3 }, 7n, undefined, 3n],
    ["0 if its step says so", { costUnits: 0 }, 7n, undefined, 0n],
    ["what its result reports", { costUnits: 3 }, 7n, 12n, 12n],
    ["1 if only its result says 0", {}, 0n, 0n, 1n],
  ])("a task costs %s", async (_, step, declared, reported, charged) => {
    const weir = connect();
    const run = await weir.dispatch(workflow([task("a", step)]));
    await weir.complete(
      await weir.lease("a", { handlers: [{ name: "a", costUnits: declared }] }),
      {},
      reported,
    );
    expect((await weir.ended(run)).budget!.usage!.costUnits).toBe(charged);
  });

  test("a failed attempt is free unless it reports a cost, which can break the budget", async () => {
    const weir = connect();
    const run = await weir.dispatch(
      workflow([task("a", { retry: AT_ONCE })], { budget: { maxCostUnits: 5 } }),
    );
    await weir.fail(await weir.lease("a"), { permanent: false });
    expect((await weir.get(run)).budget!.usage!.costUnits).toBe(0n);
    await weir.fail(await weir.lease("a"), { permanent: false, costUnits: 6n });
    expect(await breach(weir, run)).toEqual(["max_cost_units", 5, 6]);
    expect(await weir.poll("a")).toEqual([]);
  });

  test("items reserve their cost, so one that does not fit yet waits for those in flight", async () => {
    const weir = connect();
    const run = await weir.dispatch(workflow([forEach()], { budget: { maxCostUnits: 10 } }), {
      items: range(3),
    });
    const costly = { handlers: [{ name: "item", costUnits: 4n }] };
    const [first, second] = await weir.leaseMany("item", 2, costly);
    expect(await weir.poll("item", costly)).toEqual([]);
    expect((await weir.get(run)).budget!.usage).toMatchObject({ costUnits: 0n, reservedCostUnits: 8n });
    await weir.complete(first!, {}, 1n);
    const third = await weir.lease("item", costly);
    await weir.complete(second!, {}, 10n);
    expect((await breach(weir, run))[0]).toBe("max_cost_units");
    expect(await weir.complete(third)).toBe("stale");
  });

  test("a for-each that cannot afford its successes fails before it starts", async () => {
    const weir = connect();
    const run = await weir.outcome(
      [forEach({}, { costUnits: 4 })],
      { items: range(3) },
      { budget: { maxCostUnits: 10 } },
    );
    expect(await breach(weir, run)).toEqual(["max_cost_units", 10, 12]);
  });

  test("max_started_workflows sums over steps, and a batch that does not fit starts no run", async () => {
    const weir = connect();
    const starting = start([task("child")]);
    const run = await weir.outcome(
      [starting, starting],
      { items: range(5) },
      { budget: { maxStartedWorkflows: 8 } },
    );
    expect(await breach(weir, run)).toEqual(["max_started_workflows", 8, 10]);
    expect((await weir.workflows.listRuns({ startedByRunId: run.id })).runs).toHaveLength(5);
  });

  test.each<[string, JsonObject, bigint, bigint]>([
    ["max_transitions", { maxTransitions: 0 }, 0n, 1n],
    ["max_state_bytes", { maxStateBytes: 10 }, 10n, 13n],
  ])(
    "a signal that would break %s is refused, and the run keeps waiting",
    async (limitName, budget, limit, needed) => {
      const weir = connect();
      const run = await weir.dispatch(workflow([signal("approved")], { budget }));
      const approve = () => weir.signal(run, "approved", { by: "lead" }, { signalId: "once" });
      const error = await refusal(approve(), Code.FailedPrecondition);
      expect(error.findDetails(BudgetExceededSchema)).toMatchObject([{ limitName, limit, needed }]);
      expect(await weir.get(run)).toMatchObject({
        status: RunStatus.WAITING_FOR_SIGNAL,
        pendingSignals: [],
        stateJson: "{}",
      });

      await weir.workflows.setBudget({ ...byId(run), budget: { maxTransitions: 1, maxStateBytes: 13 } });
      expect((await approve()).duplicate).toBe(false);
      expect(await weir.result(run)).toEqual({ by: "lead" });
    },
  );

  test("a stored signal or a dependency that breaks a limit has no caller to refuse, so the run fails", async () => {
    const weir = connect();
    const signalled = await weir.dispatch(
      workflow([task("a"), signal("go")], { budget: { maxTransitions: 1 } }),
    );
    await weir.signal(signalled, "go");
    await weir.work("a");
    expect(await breach(weir, signalled)).toEqual(["max_transitions", 1, 2]);

    const dependency = await weir.dependency();
    const waiter = await weir.dispatch(
      workflow([{ waitForWorkflow: { runId: dependency.id } }], { budget: { maxStateBytes: 5 } }),
    );
    await dependency.complete({ a: 1 });
    expect(await breach(weir, waiter)).toEqual(["max_state_bytes", 5, 7]);
  });

  test("a dispatch and SetBudget replace only the limits that they set, and a run past a new limit fails", async () => {
    const weir = connect();
    const definition = workflow([task("a", { costUnits: 3 }), signal("go")], {
      budget: { maxTransitions: 9, maxCostUnits: 1 },
    });
    const run = await weir.dispatch(definition, {}, { budget: { maxCostUnits: 5n } });
    await weir.work("a");
    const changed = await weir.workflows.setBudget({ ...byId(run), budget: { maxCostUnits: 2n } });
    expect(changed.run!.budget!.limits).toMatchObject({ maxTransitions: 9, maxCostUnits: 2n });
    expect(await breach(weir, run)).toEqual(["max_cost_units", 2, 3]);
  });
});
