import type { JsonObject } from "@bufbuild/protobuf";
import { describe, expect, test } from "@jest/globals";
import { GateAnswer } from "@weir/sdk/proto";
import {
  breach,
  planOf,
  refusalOf,
  type Scenario,
  scenario,
  START_MS,
  start,
  task,
} from "../../../test/scenario.js";
import { decide } from "../decide.js";
import { owed } from "../owed.js";

const GO = { name: "go", wait_for_signal: { name: "go" } };
const NOW = { delay: { duration: "0s" } };
const NESTED = { run_workflow: { definition: { name: "child", steps: [task("work")] } } };
const repeat = (from_step: string, fields: JsonObject) => ({
  repeat: { from_step, max_iterations: 2, ...fields },
});
const gate = (kind: string, fields: JsonObject = {}) => ({
  name: "g",
  gate: { kind: `GATE_KIND_${kind}`, ...fields },
});

test.each<[JsonObject, string]>([
  [{ ...GO, on_timeout: "_end" }, "on_timeout: needs a timeout"],
  [{ ...GO, timeout: "1s", on_timeout: "x" }, "on_timeout: no step"],
  [{ ...task("a"), timeout: "1s" }, "timeout: is only for"],
  [{ ...NOW, timeout: "1s" }, "timeout: is only for"],
  [{ branch: { cases: [{ when: "true", next_step: "x" }] } }, "branch.cases[0].next_step: no step"],
  [repeat("0", { while: "true" }), "repeat.from_step: must name an earlier"],
  [repeat("_end", { while: "true" }), "repeat.from_step: must name an earlier"],
  [gate("APPROVAL", { on_reject: "_end" }), "gate.on_reject: needs kind"],
  [{ parallel: { tasks: [{ handler: "a", next_steps: ["_end"] }] } }, "parallel.tasks[0].next_steps"],
  [{ ...NOW, compensation: { handler: "a", next_steps: ["_end"] } }, "compensation.next_steps"],
  [task("a", { limit_group_key: "k" }), "task.limit_group_key: needs"],
  [{ wait_for_workflows: { state_key: "k", cancel_remaining: true } }, "wait_for_workflows.cancel_remaining"],
  [{ wait_for_workflows: { group_key: "g", by_key: true } }, "wait_for_workflows.by_key"],
  [{ wait_for_workflow: { run_id: " ", by_key: true } }, "wait_for_workflow.run_id: must not be blank"],
])("refuses %j", (step, problem) => {
  expect(refusalOf(() => planOf([step])).message).toContain(`definition.steps[0].${problem}`);
});

describe("conditions", () => {
  test("a skipped step is no transition, and a branch takes its first true case", () => {
    const cases = ["false", "true", "state.missing"].map((when, at) => ({ when, next_step: "abc"[at]! }));
    const s = scenario([{ ...GO, when: "false" }, { branch: { cases } }, task("a"), task("b"), task("c")]);
    expect([s.step, s.run.usage.transitions]).toEqual(["b", 1]);
  });

  test("a loop may use all its passes, and no more", () => {
    const twice = (done: boolean) =>
      scenario([task("a"), repeat("a", { until: "state.done" })])
        .work({ done: false })
        .work({ done });
    expect(twice(true).status).toBe("COMPLETED");
    expect(twice(false).failure).toMatch(/^TOO_MANY_ITERATIONS/);
  });

  test("an inner loop counts afresh on each pass of the outer", () => {
    const s = scenario([
      task("a"),
      repeat("a", { while: "state.n % 2 == 1" }),
      repeat("a", { while: "state.n < 4" }),
    ]);
    for (const n of [1, 2, 3, 4]) s.work({ n });
    expect(s.status).toBe("COMPLETED");
  });

  test("a loop with no task gives other runs a turn, and asks to go on at once", () => {
    const s = scenario([GO, { name: "spin", branch: { cases: [{ when: "true", next_step: "spin" }] } }]);
    const first = decide(s.run, { kind: "signal", name: "go", data: "{}", signalId: "" }, START_MS).run;
    const second = decide(first, { kind: "tick", leases: [] }, START_MS).run;
    expect(first.usage.transitions).toBeLessThan(2000);
    expect(owed(first, START_MS).wakeAtMs).toBe(0);
    expect(second.usage.transitions).toBeGreaterThan(first.usage.transitions);
  });
});

describe("time", () => {
  test("a wait times out at its time, as one transition", () => {
    const s = scenario([{ ...GO, timeout: "1s", on_timeout: "b" }, task("a"), task("b")]);
    expect([s.owed.wakeAtMs, s.pass(999).step, s.pass(1).step, s.run.usage.transitions]).toEqual([
      START_MS + 1000,
      "go",
      "b",
      1,
    ]);
  });

  test.each([[[{ ...GO, timeout: "1s" }]], [{ timeout: "1s", steps: [GO] }]])(
    "a retry restarts the clock of %j",
    (definition) => {
      const s = scenario(definition).pass(1000);
      expect(s.failure).toMatch(/^TIMED_OUT/);
      expect([s.retry().pass(999).status, s.pass(1).status]).toEqual(["WAITING_FOR_SIGNAL", "FAILED"]);
    },
  );

  test("a paused wait times out only when resumed, and prefers a signal that came meanwhile", () => {
    const resumed = (signalled: boolean) => {
      const s = scenario([{ ...GO, timeout: "1s" }]);
      s.send({ kind: "pause", paused: true });
      if (signalled) s.signal("go");
      expect(s.pass(5000).status).toBe("PAUSED");
      s.send({ kind: "pause", paused: false });
      return s.status;
    };
    expect([resumed(true), resumed(false)]).toEqual(["COMPLETED", "FAILED"]);
  });
});

describe("a gate", () => {
  const answer = (s: Scenario, name: keyof typeof GateAnswer, data = "{}") =>
    s.send({
      kind: "answerGate",
      answer: GateAnswer[name],
      step: "",
      visitId: s.wait?.visitId ?? "",
      data,
      answerId: "",
    });

  test("takes no answer early, nor one of another kind", () => {
    const s = scenario([task("a"), gate("INPUT")]);
    expect(refusalOf(() => answer(s, "INPUT")).message).toContain("not at a gate");
    expect(refusalOf(() => answer(s.work(), "APPROVE")).message).toContain("takes only input");
    answer(s, "INPUT", '{"v":1}');
    expect(s.state).toEqual({ g: { v: 1 } });
  });

  test("fails the run when rejected, and asks again after a retry", () => {
    const s = scenario([gate("DECISION")]);
    answer(s, "REJECT");
    expect(s.failure).toMatch(/^REJECTED/);
    answer(s.retry(), "APPROVE");
    expect(s.state).toEqual({ g: { approved: true, data: {} } });
  });

  test("refuses an answer that does not fit, and keeps waiting", () => {
    const s = scenario([gate("INPUT")], {}, { limits: { maxStateBytes: 8 } });
    expect(refusalOf(() => answer(s, "INPUT", '{"v":1}')).breach).toEqual(breach("max_state_bytes", 8, 13));
    expect([answer(s, "INPUT"), s.status]).toEqual(["stored", "COMPLETED"]);
  });
});

describe("a parallel step", () => {
  const three = [{ parallel: { tasks: ["a", "b", "c"].map((handler) => ({ handler })) } }];

  test("revokes the rest when one task fails, and keeps its successes for a retry", () => {
    const s = scenario(three);
    const [c, b, a] = ["c", "b", "a"].flatMap((handler) => s.lease({ handler }));
    s.succeed(c!, { by: "c" });
    s.fail(b!);
    expect([s.failure, s.succeed(a!)]).toEqual(['TASK_FAILED: "b" failed: broken', "stale"]);
    for (const { handler } of s.retry().owed.offers) s.succeed(s.lease({ handler })[0]!, { by: handler });
    expect([s.state, s.run.usage.transitions, s.run.usage.costUnits]).toEqual([{ by: "c" }, 1, 4]);
  });

  test("offers only the tasks that its budget has room for, and leases those", () => {
    const tasks = [3, 3, 1].map((cost_units) => ({ handler: "a", cost_units }));
    const s = scenario([{ parallel: { tasks } }], {}, { limits: { maxCostUnits: 7 } });
    s.spend(s.take(), 4);
    s.setBudget({ maxCostUnits: 6 });
    expect([s.owed.offers[0]?.count, s.lease().map(({ item }) => item), s.owed.offers]).toEqual([1, [2], []]);
  });

  test("begins only if all its tasks are affordable", () => {
    expect(scenario(three, {}, { limits: { maxCostUnits: 3 } }).owed.offers).toHaveLength(3);
    expect(scenario(three, {}, { limits: { maxCostUnits: 2 } }).breach).toEqual(
      breach("max_cost_units", 2, 3),
    );
  });
});

describe("a nested workflow", () => {
  test("is cancelled when its step times out, but not before it exists", () => {
    const s = scenario([{ ...NESTED, timeout: "1s", on_timeout: "a" }, task("a")]).pass(1000);
    expect(s.owed.effects.includes("cancels")).toBe(false);
    const [child] = s.createChildren();
    expect([s.step, s.run.family.cancels]).toMatchObject(["a", [{ ids: [child!.id] }]]);
  });

  test("is not run again if only its result did not fit", () => {
    const s = scenario([NESTED], {}, { limits: { maxStateBytes: 6 } });
    s.createChildren()[0]!.work({ v: 1 });
    expect(s.look().breach).toEqual(breach("max_state_bytes", 6, 7));
    expect(s.setBudget({ maxStateBytes: 7 }).retry().look().state).toEqual({ v: 1 });
  });
});

describe("compensation", () => {
  const undoable = (name: string, fields: JsonObject = {}) => ({
    ...task(name, fields),
    compensation: { handler: `undo ${name}` },
  });

  test("undoes each visit, latest first, and goes on past one that fails", () => {
    const s = scenario([undoable("a", { next_steps: ["a"] }), { ...undoable("b"), when: "false" }, GO]);
    const last = s.work({ n: 1, _next_step: "a" }).work({ n: 2 }).cancel("why").take();
    s.fail(last);
    const first = s.take();
    s.succeed(first, { ignored: true });
    expect([last.itemJson, first.itemJson, s.state, s.step]).toEqual(['{"n":2}', '{"n":1}', { n: 2 }, "go"]);
    expect(s.run).toMatchObject({ end: { cancelReason: "why" }, undo: { undone: 1, failed: { size: 1 } } });
  });

  test("follows a failure only if asked to, takes no signal, and rules out a retry", () => {
    const s = scenario({ compensate_on_failure: true, steps: [undoable("a"), task("b")] }).work();
    s.fail(s.take());
    expect([s.status, s.owed.newsSequence]).toEqual(["COMPENSATING", 0]);
    expect(refusalOf(() => s.signal("go")).message).toContain("is compensating");
    expect(s.work().failure).toBe("TASK_FAILED: broken");
    expect(refusalOf(() => s.retry()).message).toContain("were undone");
    expect(s.cancel().status).toBe("CANCELLED");
  });

  test("covers a task whose output was refused, once the failed run is cancelled", () => {
    const s = scenario([undoable("a")], {}, { limits: { maxStateBytes: 2 } }).work({ v: 1 });
    expect([s.status, s.cancel().take().itemJson]).toEqual(["FAILED", '{"v":1}']);
  });
});

test.each([[[{}]], [[{ id: " " }]], [[{ id: 1.5 }]], [["plain"]]])(
  "the items %j give no child key",
  (items) => {
    expect(scenario([start({ child_key: { field: "id" } })], { items }).failure).toMatch(
      /^INVALID_STATE: item 0/,
    );
  },
);

test("a task whose group's value is not in the state fails its run", () => {
  expect(scenario([task("a", { limit_group: "g", limit_group_key: "k" })]).failure).toMatch(
    /^INVALID_STATE: .*"k"/,
  );
});
