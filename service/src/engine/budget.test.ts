import { describe, expect, test } from "@jest/globals";
import { breach, forEach, range, refusalOf, scenario, start, task } from "../../test/scenario.js";
import { reservedCost } from "./model/cost.js";

const GO = { wait_for_signal: { name: "go" } };
const DELAY = { delay: { duration: "1s" } };

test("a budget at dispatch replaces only the limits that it sets, and 0 is a limit", () => {
  const definition = { budget: { max_transitions: 5, max_cost_units: 0 }, steps: [GO] };
  expect(scenario(definition, {}, { limits: { maxTransitions: 7 } }).run.budget).toEqual({
    maxTransitions: 7,
    maxCostUnits: 0,
  });
});

describe("max_transitions", () => {
  const within = (max_transitions: number, ...steps: ReturnType<typeof task>[]) =>
    scenario({ budget: { max_transitions }, steps }, { items: [1, 2] });

  test("lets a run use all of it, a whole for-each being one", () => {
    const s = within(4, task("a"), forEach(), DELAY, GO).work().work().work().pass(1000);
    s.signal("go");
    expect([s.status, s.run.usage.transitions]).toEqual(["COMPLETED", 4]);
  });

  test("stops a loop, counting each visit and no failed attempt", () => {
    const s = within(3, task("a", { next_steps: ["a"] }));
    s.stumble(s.take());
    for (const n of range(3)) s.pass(1000).work({ n, _next_step: "a" });
    expect(s.failure).toBe("BUDGET_EXCEEDED: max_transitions is 3, but the run needs 4");
    expect(s.state.n).toBe(2);
  });

  test.each([[task("b")], [forEach()], [start()]])("is checked before the step $name begins", (step) => {
    const s = within(1, task("a"), step).work();
    expect(s.breach).toEqual(breach("max_transitions", 1, 2));
    expect(s.owed).toMatchObject({ offers: [], effects: [] });
  });

  test("is checked when a delay or a wait for runs ends", () => {
    const delayed = within(0, DELAY);
    const a = scenario([task("a")]);
    const waiter = within(0, { wait_for_workflow: { run_id: a.id } }).look();
    expect([delayed.status, waiter.status]).toEqual(["DELAYED", "WAITING_FOR_WORKFLOWS"]);
    expect(delayed.pass(1000).breach).toEqual(breach("max_transitions", 0, 1));
    expect(waiter.hear(a.work()).breach).toEqual(breach("max_transitions", 0, 1));
  });
});

test("max_for_each_items bounds each expansion, before any item is handed out", () => {
  const s = scenario(
    [forEach(), task("more", { next_steps: ["each"] })],
    { items: [1, 2] },
    { limits: { maxForEachItems: 2 } },
  );
  s.work()
    .work()
    .work({ _next_step: "each" })
    .work()
    .work()
    .work({ _next_step: "each", items: [1, 2, 3] });
  expect([s.breach, s.lease()]).toEqual([breach("max_for_each_items", 2, 3), []]);
});

describe("max_state_bytes", () => {
  const upTo = (maxStateBytes: number) => ({ limits: { maxStateBytes } });

  test("counts UTF-8 bytes of compact JSON, and refuses a dispatch", () => {
    const input = '{ "a" : "\\u017c🦆" }';
    expect(scenario([GO], input, upTo(14)).run.state.bytes).toBe(14);
    expect(refusalOf(() => scenario([GO], input, upTo(13)))).toMatchObject({
      kind: "precondition",
      breach: breach("max_state_bytes", 13, 14),
    });
  });

  test("judges the merged state, and leaves a refused output in the history", () => {
    const s = scenario([task("a"), task("b")], { v: "abc" }, upTo(11))
      .work({ v: "xyz" })
      .work({ v: "wxyz" });
    expect([s.breach, s.state]).toEqual([breach("max_state_bytes", 11, 12), { v: "xyz" }]);
    expect(s.events.at(-2)).toMatchObject({ type: "taskCompleted", output: '{"v":"wxyz"}' });
    expect(s.pass(60_000).lease()).toEqual([]);
  });

  test("does not count _next_step", () => {
    expect(
      scenario([task("a", { next_steps: ["_end"] })], {}, upTo(2)).work({ _next_step: "_end" }).status,
    ).toBe("COMPLETED");
  });

  test("fails a for-each as soon as its outputs cannot fit", () => {
    const s = scenario([forEach()], { items: range(5) }, upTo(500));
    const [a, b, c] = s.lease();
    for (const leased of [a!, b!]) s.succeed(leased, { text: "x".repeat(100) });
    expect([s.breach?.limitName, s.succeed(c!), s.state]).toEqual([
      "max_state_bytes",
      "stale",
      { items: range(5) },
    ]);
  });

  test("fails a for-each before it starts if even empty outputs could not fit", () => {
    const input = { items: range(50) };
    expect(scenario([forEach()], input, upTo(1000)).breach?.limitName).toBe("max_state_bytes");
    expect(scenario([forEach({ discard_outputs: true })], input, upTo(1000)).status).toBe("RUNNING");
    expect(scenario([forEach({ mode: "WAIT_MODE_ANY" })], input, upTo(1000)).status).toBe("RUNNING");
  });

  test("fails a start, before any run exists, if the ids would not fit", () => {
    expect(scenario([start()], { items: [1] }, upTo(81)).owed.effects.includes("children")).toBe(true);
    const s = scenario([start()], { items: [1] }, upTo(80));
    expect([s.breach, s.owed.effects.includes("children")]).toEqual([
      breach("max_state_bytes", 80, 81),
      false,
    ]);
  });

  test("fails a waiter whose dependency's state does not fit", () => {
    const wait = { wait_for_workflow: { run_id: scenario([task("a")]).work({ v: 1 }).id } };
    expect(scenario([wait], {}, upTo(7)).look().status).toBe("COMPLETED");
    expect(scenario([wait], {}, upTo(6)).look().breach).toEqual(breach("max_state_bytes", 6, 7));
  });
});

describe("max_cost_units", () => {
  const upTo = (maxCostUnits: number) => ({ limits: { maxCostUnits } });

  test.each([
    { step: undefined, declared: 0, reported: undefined, charged: 1 },
    { step: undefined, declared: 4, reported: undefined, charged: 4 },
    { step: 2, declared: 4, reported: undefined, charged: 2 },
    { step: 0, declared: 4, reported: undefined, charged: 0 },
    { step: 2, declared: 4, reported: 9, charged: 9 },
    { step: 2, declared: 4, reported: 0, charged: 1 },
    { step: undefined, declared: 0, reported: 0, charged: 1 },
    { step: 0, declared: 0, reported: 0, charged: 0 },
    { step: 0, declared: 0, reported: 3, charged: 3 },
  ])("charges %j", ({ step, declared, reported, charged }) => {
    const s = scenario([task("a", step === undefined ? {} : { cost_units: step })]);
    s.succeed(s.take(declared), {}, reported);
    expect(s.run.usage.costUnits).toBe(charged);
  });

  test("charges a failed attempt only what it reports", () => {
    const s = scenario([task("a", { cost_units: 5 })], {}, upTo(7));
    s.stumble(s.take());
    expect(s.run.usage.costUnits).toBe(0);
    s.stumble(s.pass(1000).take(), "half way", 3);
    expect([s.pass(2000).lease(), s.breach]).toEqual([[], breach("max_cost_units", 7, 8)]);
  });

  test("fails before a step whose own cost does not fit", () => {
    const steps = [task("a", { cost_units: 3 }), task("b", { cost_units: 3 })];
    expect(scenario(steps, {}, upTo(6)).work().work().status).toBe("COMPLETED");
    expect(scenario(steps, {}, upTo(5)).work().breach).toEqual(breach("max_cost_units", 5, 6));
  });

  test("fails in place of a lease whose handler's cost does not fit", () => {
    expect(scenario([task("a")], {}, upTo(4)).lease({ declaredCost: 4 })).toHaveLength(1);
    const s = scenario([task("a")], {}, upTo(4));
    expect([s.lease({ declaredCost: 5 }), s.breach]).toEqual([[], breach("max_cost_units", 4, 5)]);
  });

  test("is broken after the fact by a reported cost", () => {
    expect(scenario([task("a")], {}, upTo(4)).work({}, 4).status).toBe("COMPLETED");
    const s = scenario([task("a")], {}, upTo(4)).work({ v: 1 }, 5);
    expect([s.breach, s.run.usage.costUnits, s.state]).toEqual([breach("max_cost_units", 4, 5), 5, {}]);
  });

  test("makes an item wait for those in flight, and fails when none is", () => {
    const s = scenario([forEach()], { items: range(4) }, upTo(7));
    const [a, b, ...rest] = s.lease({ declaredCost: 3 });
    expect([rest, reservedCost(s.run), s.owed.offers]).toEqual([[], 6, []]);
    s.succeed(a!, {}, 1);
    s.succeed(s.take(3));
    expect([s.lease({ declaredCost: 3 }), s.status]).toEqual([[], "RUNNING"]);
    s.succeed(b!);
    expect([s.lease({ declaredCost: 3 }), s.breach]).toEqual([[], breach("max_cost_units", 7, 10)]);
  });

  test.each([
    [{}, {}, 4],
    [{}, { cost_units: 3 }, 12],
    [{ max_failures: 1 }, { cost_units: 3 }, 9],
    [{ mode: "WAIT_MODE_ANY" }, { cost_units: 3 }, 3],
    [{ mode: "WAIT_MODE_QUORUM", quorum: 2 }, {}, 2],
  ])("must cover the successes of a for-each %j of %j before it starts", (fields, cost, needed) => {
    const begun = (limit: number) => scenario([forEach(fields, cost)], { items: range(4) }, upTo(limit));
    expect(begun(needed).status).toBe("RUNNING");
    expect(begun(needed - 1).breach).toEqual(breach("max_cost_units", needed - 1, needed));
  });
});

test("max_started_workflows sums all steps, and refuses a batch whole", () => {
  const second = (maxStartedWorkflows: number) => {
    const s = scenario(
      [start(), { ...start(), name: "more" }],
      { items: [1, 2] },
      { limits: { maxStartedWorkflows } },
    );
    s.createChildren();
    return s;
  };
  expect(second(4).createChildren()).toHaveLength(2);
  const s = second(3);
  expect([s.breach, s.owed.effects.includes("children"), s.run.usage.startedRuns]).toEqual([
    breach("max_started_workflows", 3, 4),
    false,
    2,
  ]);
});

describe("a signal that ends a wait", () => {
  test.each([
    [{ maxTransitions: 0 }, breach("max_transitions", 0, 1)],
    [{ maxStateBytes: 6 }, breach("max_state_bytes", 6, 7)],
  ])("is refused if it breaks %j, and the run keeps waiting", (limits, broken) => {
    const s = scenario([GO], {}, { limits });
    expect(refusalOf(() => s.signal("go", { v: 1 }, "id"))).toMatchObject({
      kind: "precondition",
      breach: broken,
    });
    expect([s.status, s.run.inbox.signals]).toEqual(["WAITING_FOR_SIGNAL", []]);
    expect(s.setBudget({ maxTransitions: 1, maxStateBytes: 7 }).signal("go", { v: 1 }, "id")).toBe("stored");
    expect(s.status).toBe("COMPLETED");
  });

  test("is the only one refused, of several that a wait needs", () => {
    const s = scenario([{ wait_for_signals: { names: ["a", "b"] } }], {}, { limits: { maxTransitions: 0 } });
    s.signal("a");
    expect(refusalOf(() => s.signal("b")).breach?.limitName).toBe("max_transitions");
    expect(s.run.inbox.signals).toMatchObject([{ name: "a" }]);
  });

  test("is taken if only the step after it breaks a limit", () => {
    const s = scenario([GO, task("a")], {}, { limits: { maxTransitions: 1 } });
    expect([s.signal("go"), s.breach]).toEqual(["stored", breach("max_transitions", 1, 2)]);
  });

  test("fails the run if it was stored earlier", () => {
    const s = scenario([task("a"), GO], {}, { limits: { maxTransitions: 1 } });
    s.signal("go");
    expect(s.work().breach).toEqual(breach("max_transitions", 1, 2));
  });
});
