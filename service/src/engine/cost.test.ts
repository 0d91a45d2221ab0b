import { describe, expect, test } from "@jest/globals";
import { breach, forEach, range, scenario, type Scenario, task } from "../../test/scenario.js";
import type { LeasedTask } from "./commands/lease.js";
import { reservedCost } from "./model/cost.js";

const usage = (s: Scenario) => [s.run.usage.costUnits, reservedCost(s.run)];
const limit = (maxCostUnits: number) => ({ limits: { maxCostUnits } });
const AGAIN = { repeat: { from_step: "each", while: "true", max_iterations: 1000 } };
const NO_PAUSE = { initial_backoff: "0s" };

describe("a revoked attempt", () => {
  const race = () =>
    scenario([forEach({ mode: "WAIT_MODE_ANY" }, { cost_units: 10 }), AGAIN], { items: range(5) }, limit(50));

  test("keeps its reservation until it reports, and is charged if it succeeded", () => {
    const s = race();
    const [winner, succeeds, fails] = s.lease();
    s.succeed(winner!);
    expect([usage(s), s.owed.offers, s.lease()]).toEqual([[10, 40], [], []]);
    expect([s.succeed(succeeds!), s.succeed(succeeds!), usage(s)]).toEqual(["stale", "stale", [20, 30]]);
    s.fail(fails!);
    expect(s.lease()).toHaveLength(1);
  });

  test("keeps it while it sends heartbeats, for ten minutes at most", () => {
    const s = race();
    s.succeed(s.lease()[0]!);
    expect(usage(s.pass(590_000, Infinity))).toEqual([10, 40]);
    expect(usage(s.pass(10_000, Infinity))).toEqual([10, 0]);
  });

  test("loses it with its lease, in a run that has ended too, and is charged all the same", () => {
    const s = race();
    const [late] = s.lease();
    expect([s.cancel().owed.wakeAtMs, usage(s.pass(30_000))]).toEqual([s.nowMs, [0, 0]]);
    s.succeed(late!);
    expect([s.status, usage(s)]).toEqual(["CANCELLED", [10, 0]]);
  });
});

describe("a cost that is reported apart from a result", () => {
  test("counts once, and comes off the reservation", () => {
    const s = scenario([task("a", { cost_units: 10 })]);
    const leased = s.take();
    expect(usage(s.spend(leased, 4).spend(leased, 4).spend(leased, 3))).toEqual([4, 6]);
    s.succeed(leased);
    expect(usage(s)).toEqual([4, 0]);
  });

  test("counts though the attempt then times out, and leaves no room for another", () => {
    const s = scenario([task("a", { cost_units: 10, timeout: "1s", retry: NO_PAUSE })], {}, limit(10));
    s.spend(s.take(), 10).pass(1000).lease();
    expect([s.run.usage.costUnits, s.breach]).toEqual([10, breach("max_cost_units", 10, 20)]);
  });

  test("counts after a timeout, whose attempt holds its reservation meanwhile", () => {
    const s = scenario([task("a", { cost_units: 10, timeout: "1s", retry: NO_PAUSE })], {}, limit(15));
    const leased = s.take();
    expect([s.pass(1000).lease(), usage(s.spend(leased, 4))]).toEqual([[], [4, 6]]);
    s.fail(leased, "aborted", 5);
    expect([s.lease().length, usage(s.spend(leased, 5))]).toEqual([1, [5, 10]]);
  });

  test("stops the run at once if it breaks the limit, and the retry need not pay again", () => {
    const s = scenario([forEach()], { items: range(3) }, limit(10));
    const out = s.lease();
    expect(s.spend(out[0]!, 11).breach).toEqual(breach("max_cost_units", 10, 11));
    for (const leased of out) s.succeed(leased, { n: leased.item });
    s.setBudget({ maxCostUnits: 13 }).retry();
    expect([s.status, s.run.usage.costUnits]).toEqual(["COMPLETED", 13]);
    expect(s.state.out).toMatchObject({ results: range(3).map((n) => ({ index: n, output: { n } })) });
  });
});

test("a retry does not use what a handler returned after it was told to stop", () => {
  const s = scenario([task("a")], {}, limit(10));
  const leased = s.take();
  const { item, sequence } = leased;
  s.spend(leased, 11).send({
    kind: "report",
    item,
    sequence,
    result: { kind: "output", json: "{}" },
    interrupted: true,
  });
  expect(s.setBudget({ maxCostUnits: 99 }).retry().lease()).toHaveLength(1);
});

describe("under a cost limit", () => {
  function drain(s: Scenario, costOf: (leased: LeasedTask) => number | undefined) {
    for (let out = s.lease(); out.length > 0; out.push(...s.lease())) {
      const leased = out.shift()!;
      s.succeed(leased, {}, costOf(leased));
    }
    return s.run.usage.costUnits;
  }
  const batch = (fields = {}) =>
    scenario([forEach({ discard_outputs: true }, fields)], { items: range(250) }, limit(1000));

  test.each([[{}], [{ cost_units: 0 }]])("items with the cost %j begin sixteen at a time", (fields) => {
    expect(drain(batch(fields), () => 100)).toBe(1600);
  });

  test("one cheap result does not let all the rest go", () => {
    expect(drain(batch(), ({ item }) => (item === 0 ? undefined : 100))).toBe(1 + 32 * 100);
  });

  test("items that do cost 1 all complete", () => {
    const s = batch();
    expect([drain(s, () => undefined), s.status]).toEqual([250, "COMPLETED"]);
  });

  test("a declared cost is trusted, as is any cost without a limit", () => {
    expect(batch().lease({ declaredCost: 1 })).toHaveLength(250);
    expect(batch({ cost_units: 1 }).lease()).toHaveLength(250);
    expect(scenario([forEach()], { items: range(250) }).lease()).toHaveLength(250);
  });

  test.each([0, 1, 30])(
    "a loop on a step that declares %i reserves what it has been seen to cost",
    (cost_units) => {
      const s = scenario([task("each", { cost_units }), AGAIN], {}, limit(550));
      expect([drain(s, () => 100), s.breach]).toEqual([500, breach("max_cost_units", 550, 600)]);
    },
  );

  test("a success without a report is charged what was declared, and not what was reserved", () => {
    expect(
      scenario([task("each"), AGAIN], {}, limit(550))
        .work({}, 100)
        .work().run.usage.costUnits,
    ).toBe(101);
  });
});
