import { describe, expect, test } from "@jest/globals";
import {
  breach,
  forEach,
  range,
  refusalOf,
  scenario,
  START_MS,
  start,
  task,
} from "../../../test/scenario.js";

const GO = { wait_for_signal: { name: "go" } };
const BIG = { text: "x".repeat(300) };

describe("cancelling", () => {
  test("revokes leases, and nothing revives the run", () => {
    const s = scenario([task("a")]);
    const leased = s.take();
    s.cancel("no longer needed");
    expect([s.succeed(leased), s.lease()]).toEqual(["stale", []]);
    const { run } = s;
    expect(run.end?.cancelReason).toBe("no longer needed");
    for (const call of [() => s.retry(), () => s.setBudget({ maxCostUnits: 9 })]) {
      expect(refusalOf(call).kind).toBe("precondition");
    }
    expect(s.pass(1e9).cancel("again").run).toBe(run);
  });

  test("ends a delay and a wait for runs", () => {
    expect(
      scenario([{ delay: { duration: "1s" } }])
        .cancel()
        .pass(1000).status,
    ).toBe("CANCELLED");
    const a = scenario([task("a")]);
    const s = scenario([{ wait_for_workflow: { run_id: a.id } }])
      .look()
      .cancel();
    expect([s.hear(a.work({ v: 1 })).status, s.state]).toEqual(["CANCELLED", {}]);
  });

  test("works on a failed run, and not on a completed one", () => {
    expect(
      scenario([task("a")])
        .work("[]")
        .cancel().status,
    ).toBe("CANCELLED");
    const done = scenario([task("a")]).work();
    expect(refusalOf(() => done.cancel()).message).toContain("is completed, and cannot be cancelled");
  });
});

describe("SetBudget", () => {
  test("replaces the limits that it names, and records only a change", () => {
    const s = scenario({ budget: { max_transitions: 5, max_cost_units: 5 }, steps: [GO] });
    const { run } = s.setBudget({ maxCostUnits: 9 });
    expect(run.budget).toEqual({ maxTransitions: 5, maxCostUnits: 9 });
    expect(s.setBudget({ maxTransitions: 5 }).run).toBe(run);
  });

  test.each([
    ["maxTransitions", "max_transitions", 2],
    ["maxCostUnits", "max_cost_units", 1],
    ["maxStartedWorkflows", "max_started_workflows", 1],
    ["maxStateBytes", "max_state_bytes", 81],
  ])("fails a run that is already past its new %s", (limit, name, used) => {
    const s = scenario([task("a"), start(), GO], { items: [1] }).work();
    s.createChildren();
    expect(s.setBudget({ [limit]: used }).status).toBe("WAITING_FOR_SIGNAL");
    expect(s.setBudget({ [limit]: used - 1 }).breach).toEqual(breach(name, used - 1, used));
  });

  test("counts reserved cost against a lowered limit", () => {
    const s = scenario([task("a")]);
    const leased = s.take(5);
    expect(s.setBudget({ maxCostUnits: 5 }).status).toBe("RUNNING");
    expect(s.setBudget({ maxCostUnits: 4 }).breach).toEqual(breach("max_cost_units", 4, 5));
    expect(s.succeed(leased)).toBe("stale");
  });

  test("never fails a run by giving it more", () => {
    const s = scenario([forEach()], { items: range(3) }, { limits: { maxCostUnits: 3 } });
    s.succeed(s.lease()[0]!, {}, 3);
    expect(s.setBudget({ maxTransitions: 9 }).setBudget({ maxCostUnits: 4 }).status).toBe("RUNNING");
  });

  test("does not resume a failed run", () => {
    const s = scenario([task("a")], {}, { limits: { maxTransitions: 0 } });
    expect(s.setBudget({ maxTransitions: 1 }).status).toBe("FAILED");
  });
});

describe("RetryRun", () => {
  test("is for failed runs only", () => {
    const s = scenario([task("a")]);
    expect(refusalOf(() => s.retry()).message).toContain("is running, and only a failed run");
    expect(refusalOf(() => s.work().retry()).message).toContain("is completed");
  });

  test("gives a task its attempts afresh, in the same visit, and keeps usage", () => {
    const s = scenario([task("a"), task("b", { retry: { max_attempts: 2 } })]).work({ a: 1 });
    s.stumble(s.take());
    const last = s.pass(1000).take();
    s.stumble(last);
    expect(s.retry().take()).toMatchObject({
      step: "b",
      attempt: 1,
      visit: last.visit,
      state: { json: '{"a":1}' },
    });
    expect(s.run.usage).toMatchObject({ transitions: 1, costUnits: 1 });
  });

  test.each([[{ maxStateBytes: 200 }], [{ maxCostUnits: 4 }]])(
    "applies an output that %j refused, once it fits",
    (limits) => {
      for (const step of [task("a"), forEach()]) {
        const s = scenario([step], { items: [1] }, { limits }).work(BIG, 5);
        expect(s.status).toBe("FAILED");
        s.setBudget({ maxStateBytes: 2000, maxCostUnits: 5 }).retry();
        expect([s.status, s.run.usage.costUnits]).toEqual(["COMPLETED", 5]);
        expect(s.run.state.json).toContain(BIG.text);
      }
    },
  );

  test.each([
    ["still does not fit", BIG],
    ["was no object", "[]"],
    ["made a forbidden jump", { _next_step: "x" }],
  ])("runs a task or an item again if its output %s", (_why, output) => {
    for (const step of [task("a"), forEach()]) {
      const s = scenario([step], { items: [1] }, { limits: { maxStateBytes: 200 } }).work(output);
      expect(s.retry().work(output).status).toBe("FAILED");
      expect([s.retry().work().status, s.run.usage.costUnits]).toEqual(["COMPLETED", 3]);
    }
  });

  test("fails again, and keeps the output, while the cost is over its limit", () => {
    const s = scenario([task("a")], {}, { limits: { maxCostUnits: 1 } }).work({ v: 1 }, 2);
    expect(s.retry().breach).toEqual(breach("max_cost_units", 1, 2));
    expect(s.setBudget({ maxCostUnits: 2 }).retry().state).toEqual({ v: 1 });
  });

  test("runs a task or an item again whose last failure also broke the budget", () => {
    for (const step of [task("a"), forEach()]) {
      const s = scenario([step], { items: [1] }, { limits: { maxCostUnits: 1 } });
      s.fail(s.take(), "broken", 2);
      expect(s.setBudget({ maxCostUnits: 4 }).retry().work().status).toBe("COMPLETED");
    }
  });

  test("keeps a for-each's successes, and runs its failed and revoked items", () => {
    const s = scenario([forEach()], { items: range(4) }).work({ v: 0 });
    const [bad, revoked] = s.lease({ maxTasks: 2 });
    s.fail(bad!);
    const again = s.retry().lease();
    expect([again.map(({ item }) => item), s.succeed(revoked!)]).toEqual([[1, 2, 3], "stale"]);
    for (const leased of again) s.succeed(leased);
    expect(s.state.out).toMatchObject({ succeeded: 4, failures: [], winner: { output: { v: 0 } } });
  });

  test("keeps the failures that a for-each can bear, if a budget stopped it", () => {
    const s = scenario([forEach({ max_failures: 1 })], { items: range(2) }, { limits: { maxCostUnits: 1 } });
    s.fail(s.take());
    s.work({}, 2).setBudget({ maxCostUnits: 2 }).retry();
    expect(s.state.out).toMatchObject({ succeeded: 1, failed: 1 });
  });

  test("runs an item again whose output missed the limit only by the count of those skipped", () => {
    const any = (limits = {}) =>
      scenario([forEach({ mode: "WAIT_MODE_ANY" })], { items: range(11) }, { limits });
    const { bytes } = any().work({ v: 1 }).run.state;
    expect(
      any({ maxStateBytes: bytes - 1 })
        .work({ v: 1 })
        .retry()
        .work().status,
    ).toBe("COMPLETED");
  });

  test("starts a batch that a limit refused, and never the same batch twice", () => {
    const s = scenario([start()], { items: [1, 2] }, { limits: { maxStartedWorkflows: 1 } });
    const { ids } = s.setBudget({ maxStartedWorkflows: 2 }).retry().run.progress.start!;
    s.setBudget({ maxTransitions: 0 }).createChildren();
    s.setBudget({ maxTransitions: 1 }).retry();
    expect([s.state.started_workflow_ids, s.run.usage.startedRuns]).toEqual([ids, 2]);
  });

  test("looks at a wait's dependencies afresh", () => {
    const a = scenario([task("a")]).work("[]");
    const s = scenario([{ wait_for_workflow: { run_id: a.id } }]).look();
    expect(s.retry().look().failure).toMatch(/^DEPENDENCY_FAILED/);
    a.retry().work({ v: 1 });
    expect(s.retry().look().state).toEqual({ v: 1 });
  });

  test("takes the stored signal that a limit refused", () => {
    const s = scenario([task("a"), GO], {}, { limits: { maxStateBytes: 10 } });
    s.signal("go", BIG);
    expect(s.work().status).toBe("FAILED");
    expect(s.setBudget({ maxStateBytes: 999 }).retry().state).toEqual(BIG);
  });

  test("does not start a delay over", () => {
    const s = scenario([{ delay: { duration: "9s" } }])
      .pass(5000)
      .setBudget({ maxStateBytes: 0 });
    expect(s.setBudget({ maxStateBytes: 2 }).retry().owed.wakeAtMs).toBe(START_MS + 9000);
  });
});
