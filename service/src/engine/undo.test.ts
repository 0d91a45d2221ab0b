import type { JsonObject } from "@bufbuild/protobuf";
import { describe, expect, test } from "@jest/globals";
import { forEach, range, refusalOf, type Scenario, scenario, start, task } from "../../test/scenario.js";
import { taskView } from "../api/views/task-view.js";
import type { LeasedTask } from "./commands/lease.js";
import { owed } from "./owed.js";

const GO = { name: "go", wait_for_signal: { name: "go" } };
const undoable = (step: JsonObject, fields: JsonObject = {}) => ({
  ...step,
  compensation: { handler: "undo", ...fields },
});
const charge = (fields: JsonObject = {}) =>
  undoable(task("charge", { retry: { initial_backoff: "0s" }, ...fields }));
const idOf = (leased: LeasedTask) => taskView(leased).taskId;

/** Lets every compensation that is due succeed, and says what each was told. */
function undoAll(s: Scenario) {
  const told = [];
  for (let [leased] = s.lease(); leased; [leased] = s.lease()) {
    const { outcomeKnown, taskId, itemIndexes, taskIdPrefix } = taskView(leased).undo!;
    const ids = taskIdPrefix
      ? itemIndexes.map((item) => taskIdPrefix + String(item))
      : [taskId].filter(Boolean);
    told.push({ item: JSON.parse(leased.itemJson), known: outcomeKnown, ids });
    s.succeed(leased);
  }
  return told;
}

describe("a run that is cancelled during a task", () => {
  test("waits for the attempt, and undoes its success", () => {
    const s = scenario([charge()]);
    const leased = s.take();
    expect([s.cancel("why").status, s.pass(60_000, s.nowMs + 90_000).lease()]).toEqual(["COMPENSATING", []]);
    s.succeed(leased, { charged: 1 });
    expect(taskView(s.take()).undo).toMatchObject({ cancelReason: "why", failure: undefined });
    expect(undoAll(s.pass(30_000).pass(1000))).toEqual([
      { item: { charged: 1 }, known: true, ids: [idOf(leased)] },
    ]);
    expect([s.status, s.state]).toEqual(["CANCELLED", {}]);
  });

  test("has nothing to undo if it fails for good", () => {
    const s = scenario([charge()]);
    const leased = s.take();
    s.cancel().fail(leased);
    expect(s.status).toBe("CANCELLED");
  });

  test("does not wait for a task that has no compensation", () => {
    const s = scenario([charge(), task("ship")]).work();
    s.take();
    expect(undoAll(s.cancel())).toHaveLength(1);
  });
});

describe("a task that may have succeeded is undone", () => {
  const interrupt = (s: Scenario, { item, sequence }: LeasedTask) =>
    s.send({ kind: "report", item, sequence, result: { kind: "release", afterMs: 0 }, interrupted: true });
  const leave = (s: Scenario, { item, sequence }: LeasedTask) =>
    s.send({ kind: "report", item, sequence, result: { kind: "release", afterMs: 0 }, stillRunning: true });

  test.each<[string, (s: Scenario, leased: LeasedTask) => unknown]>([
    ["by the cancellation", (s, leased) => interrupt(s.cancel(), leased)],
    ["just before it", (s, leased) => (interrupt(s, leased), s.cancel())],
  ])("only once the request of a handler that was stopped %s has had time to land", (_how, play) => {
    const s = scenario([charge()]);
    play(s, s.take());
    expect([owed(s.run, s.nowMs).wakeAtMs, undoAll(s.pass(9999))]).toEqual([s.nowMs + 1, []]);
    expect([undoAll(s.pass(1)).length, s.status]).toEqual([1, "CANCELLED"]);
  });

  test.each([
    ["at once", { compensate_on_failure: true }],
    ["on a later cancellation", {}],
  ])(
    "a success with a flawed output, %s, though an earlier attempt turns out to have done nothing",
    (_when, fields) => {
      const s = scenario([charge()], fields);
      const first = s.take();
      leave(s, first);
      s.succeed(s.take(), "[]");
      if (s.status === "FAILED") s.send({ kind: "retry" });
      s.report(first, { kind: "release", afterMs: 0 });
      if (s.status === "RUNNING") s.cancel();
      expect(undoAll(s)).toMatchObject([{ ids: [idOf(first)] }]);
    },
  );

  test("only once a handler that its worker left running has ended", () => {
    const s = scenario([charge({ cost_units: 10 })], {}, { limits: { maxCostUnits: 10 } });
    const leased = s.take();
    expect([leave(s, leased), leave(s, leased), s.lease()]).toEqual(["applied", "repeated", []]);
    expect(undoAll(s.cancel().pass(60_000, s.nowMs + 90_000))).toEqual([]);
    s.succeed(leased, { charged: 1 });
    expect([undoAll(s), s.run.usage.costUnits]).toEqual([
      [{ item: { charged: 1 }, known: true, ids: [idOf(leased)] }],
      10,
    ]);
  });

  test.each<[string, (s: Scenario, leased: LeasedTask) => unknown]>([
    ["after a lost lease", (s) => s.pass(5000).cancel()],
    ["after a revoked lease has run out", (s) => s.cancel().pass(5000)],
    ["after a timeout", (s, leased) => s.pass(5000, Infinity).pass(5000, Infinity).cancel().stumble(leased)],
    [
      "after a timeout that the worker saw first",
      (s, leased) => ((s.nowMs += 10_000), s.stumble(leased), s.cancel()),
    ],
    ["after its worker stopped it", (s, leased) => (interrupt(s, leased), s.cancel())],
    ["after the cancellation stopped it", (s, leased) => interrupt(s.cancel(), leased)],
    ["after an error that was worth another attempt", (s, leased) => (s.stumble(leased), s.cancel())],
    ["after such an error came late", (s, leased) => s.cancel().stumble(leased)],
    ["after its worker left it running", (s, leased) => (leave(s, leased), s.cancel())],
    ["though a later attempt failed", (s) => (s.pass(5000).fail(s.take()), s.cancel())],
  ])("%s", (_how, play) => {
    const s = scenario([charge({ lease: "5s", timeout: "10s" })]);
    const leased = s.take();
    play(s, leased);
    expect([undoAll(s.pass(5000)), s.status]).toEqual([
      [{ item: {}, known: false, ids: [idOf(leased)] }],
      "CANCELLED",
    ]);
  });

  test("once, if another attempt succeeded too", () => {
    const s = scenario([charge(), GO]);
    const lost = s.take();
    s.pass(30_000).work({ n: 2 }).succeed(lost, { n: 1 });
    expect(undoAll(s.cancel())).toEqual([{ item: { n: 2 }, known: true, ids: [idOf(lost)] }]);
  });

  test("again, as the same task, if it turns out to have succeeded afterwards", () => {
    const s = scenario([charge()]);
    const frozen = s.take();
    const first = s.cancel("why").pass(30_000).take();
    s.succeed(first);
    s.succeed(frozen, { charged: 1 });
    const second = s.take();
    s.succeed(second);
    expect([idOf(second), second.itemJson, s.run.end?.cancelReason]).toEqual([
      idOf(first),
      '{"charged":1}',
      "why",
    ]);
  });

  test("when its output was dropped, and the task had yet to run again", () => {
    const s = scenario([charge()], {}, { limits: { maxStateBytes: 2 } }).work({ v: 1 });
    expect(undoAll(s.retry().cancel())).toMatchObject([{ item: { v: 1 }, known: true }]);
  });
});

describe("part of a step is undone", () => {
  const results = (...items: number[]) => ({
    out: { results: items.map((n) => ({ index: n, output: { n } })) },
  });

  test("the finished items of a for-each, and then each that was still out", () => {
    const s = scenario({ compensate_on_failure: true, steps: [undoable(forEach())] }, { items: range(6) });
    const out = s.lease({ maxTasks: 5 });
    for (const n of [0, 2]) s.succeed(out[n]!, { n });
    s.fail(out[1]!);
    s.succeed(out[3]!, { n: 3 });
    expect(taskView(s.pass(30_000).take()).undo?.failure?.message).toContain("1 of 6 items failed");
    expect(undoAll(s.pass(30_000).pass(1000))).toMatchObject([
      { item: results(), known: false, ids: [idOf(out[4]!)] },
      { item: results(3), known: true, ids: [idOf(out[3]!)] },
      { item: results(0, 2), known: true, ids: [idOf(out[0]!), idOf(out[2]!)] },
    ]);
  });

  test("the losers of every pass of a loop, latest first", () => {
    const again = { repeat: { from_step: "each", while: "true", max_iterations: 9 } };
    const s = scenario([undoable(forEach({ mode: "WAIT_MODE_ANY" })), again], { items: range(2) });
    const out = range(2).flatMap(() => {
      const pair = s.lease();
      s.succeed(pair[0]!, { n: 0 });
      return pair;
    });
    s.cancel();
    for (const loser of [out[3]!, out[1]!]) s.succeed(loser, { n: 1 });
    expect(undoAll(s).flatMap(({ ids }) => ids)).toEqual(out.map(idOf).reverse());
  });

  test("the finished tasks of a parallel step that failed, when the run is cancelled later", () => {
    const s = scenario([undoable({ parallel: { tasks: ["a", "b", "c"].map((handler) => ({ handler })) } })]);
    const [a, b] = ["a", "b"].flatMap((handler) => s.lease({ handler }));
    s.succeed(b!, { b: 1 });
    s.fail(a!);
    expect(undoAll(s.cancel())).toEqual([{ item: { b: 1 }, known: true, ids: [idOf(b!)] }]);
  });

  test("a start whose runs were still being created", () => {
    const s = scenario([undoable(start())], { items: range(2) }).cancel();
    const ids = s.createChildren().map(({ id }) => id);
    expect(undoAll(s)).toEqual([{ item: { started_workflow_ids: ids }, known: true, ids: [] }]);
  });

  test.each([
    ['{"paid":1}', [{ item: { r: { paid: 1 } } }]],
    [undefined, []],
  ])("a nested workflow, if it completed before its cancellation came: %s", (completedState, told) => {
    const definition = { name: "child", steps: [task("pay")] };
    const s = scenario([undoable({ run_workflow: { definition, result_key: "r" } })]);
    s.createChildren();
    expect(s.cancel().lease()).toEqual([]);
    s.send({ kind: "cancelsSent", serial: s.run.family.cancels[0]!.serial, completedState });
    expect([undoAll(s), s.status]).toMatchObject([told, "CANCELLED"]);
  });
});

describe("a compensation that fails", () => {
  test("is tried for a day, whatever the workflow's policy says", () => {
    const s = scenario({ retry: { max_attempts: 1 }, steps: [undoable(task("a")), GO] })
      .work()
      .cancel();
    let hours = 0;
    for (s.stumble(s.pass(1e9).take()); !s.run.end; hours++) s.stumble(s.pass(3_600_000).take());
    expect([hours, s.run.undo.failed.size]).toEqual([24, 1]);
  });

  test.each(["CANCELLED", "FAILED"])("is tried again by a retry of the run, which stays %s", (status) => {
    const steps = [undoable(task("a"), { retry: { max_attempts: 1 } }), task("b")];
    const s = scenario({ compensate_on_failure: true, steps }).work({ v: 1 });
    if (status === "FAILED") s.fail(s.take());
    else s.cancel();
    const first = s.take();
    s.stumble(first);
    const retry = () => s.send({ kind: "retry", retryId: "once" });
    retry();
    const second = s.take();
    s.succeed(second);
    retry();
    expect([idOf(second), second.itemJson, s.status, s.step]).toEqual([idOf(first), '{"v":1}', status, "b"]);
    expect([s.run.undo.failed.size, refusalOf(() => s.retry()).kind]).toEqual([0, "precondition"]);
  });
});
