import { describe, expect, test } from "@jest/globals";
import { FailureReason } from "@weir/sdk/proto";
import {
  breach,
  forEach,
  planOf,
  range,
  refusalOf,
  scenario,
  start,
  START_MS,
  task,
} from "../../test/scenario.js";
import { Harvest } from "./commands/dependencies.js";
import { decide } from "./decide.js";
import type { Run } from "./model/run.js";
import { CEILINGS } from "./support/ceilings.js";

const GO = { wait_for_signal: { name: "go" } };
const objectOfBytes = (bytes: number, key = "v") => `{"${key}":"${"x".repeat(bytes - 8)}"}`;
const nested = (depth: number) => `${'{"a":'.repeat(depth)}1${"}".repeat(depth)}`;
const signalled = (run: Run, name: string, data = "{}") =>
  decide(run, { kind: "signal", name, data, signalId: "" }, START_MS).run;

describe("the state's size", () => {
  const most = CEILINGS.stateBytes;

  test("is bounded at dispatch, whatever the budget says", () => {
    expect(scenario([GO], objectOfBytes(most)).run.state.bytes).toBe(most);
    const refusal = refusalOf(() =>
      scenario([GO], objectOfBytes(most + 1), { limits: { maxStateBytes: 2 * most } }),
    );
    expect(refusal).toMatchObject({
      kind: "precondition",
      breach: breach("max_state_bytes", most, most + 1),
    });
  });

  test("is bounded at a merge, and an output far beyond it is not recorded", () => {
    expect(scenario([task("a")]).work(objectOfBytes(most + 1)).failure).toMatch(/^CEILING_REACHED/);
    const s = scenario([task("a")]).work(objectOfBytes(2 * most));
    expect([s.breach?.needed, s.events.at(-2)]).toMatchObject([2 * most, { output: "" }]);
  });

  test("bounds what a wait collects, unless later states replace earlier ones", () => {
    const { run } = scenario([{ wait_for_workflow: { run_id: "a".repeat(40) } }]);
    const overflows = (keys: string[]) => {
      const harvest = new Harvest(run);
      for (const key of keys) harvest.add(key, objectOfBytes(most, key));
      return harvest.overflowing;
    };
    expect([overflows(["a", "b", "c"]), overflows(["a", "a", "a"])]).toEqual([true, false]);
  });
});

describe("nesting", () => {
  const most = CEILINGS.jsonDepth;

  test("of an input or an output", () => {
    expect(scenario([task("a")], nested(most)).work(nested(most)).status).toBe("COMPLETED");
    expect(refusalOf(() => scenario([GO], nested(most + 1))).message).toBe(
      "input: is nested more than 100 levels deep",
    );
    expect(scenario([task("a")]).work(nested(100_000)).failure).toMatch(/^INVALID_OUTPUT: .*nested/);
  });

  test("counts the levels that a step adds", () => {
    const item = (depth: number) => scenario([forEach()], { items: [1] }).work(nested(depth));
    expect(item(most - 4).status).toBe("COMPLETED");
    expect(item(most - 3).failure).toMatch(/^CEILING_REACHED: .*nesting/);
    const s = scenario([{ wait_for_signal: { name: "go", result_key: "r" } }]);
    expect(refusalOf(() => s.signal("go", nested(most))).message).toContain("nesting");
    expect(s.signal("go", nested(most - 1))).toBe("stored");
  });
});

test("transitions", () => {
  const { run } = scenario([GO, task("a")]);
  const after = (transitions: number) =>
    signalled({ ...run, usage: { ...run.usage, transitions } }, "go").end?.failure;
  expect(after(CEILINGS.transitions - 2)).toBeUndefined();
  expect(after(CEILINGS.transitions - 1)).toMatchObject({
    reason: FailureReason.CEILING_REACHED,
    breach: breach("max_transitions", 100_000, 100_001),
  });
});

test("items of a for-each", () => {
  const over = (count: number) => scenario([forEach({ discard_outputs: true })], { items: range(count) });
  expect(over(CEILINGS.forEachItems).owed.offers[0]?.count).toBe(100_000);
  expect(over(CEILINGS.forEachItems + 1).failure).toMatch(/^CEILING_REACHED: .*max_for_each_items/);
});

test("runs in one start or wait", () => {
  const starting = (count: number) => scenario([start()], { items: range(count) });
  const ids = starting(CEILINGS.runsPerStep).run.progress.start!.ids;
  expect(new Set(ids).size).toBe(10_000);
  expect(starting(CEILINGS.runsPerStep + 1).failure).toMatch(/^CEILING_REACHED: .*runs in one start/);
  const waiting = (more: string) =>
    scenario([{ wait_for_workflows: { state_key: "ids" } }], { ids: [...ids, more] });
  expect(waiting(ids[0]!).status).toBe("WAITING_FOR_WORKFLOWS");
  expect(waiting("a".repeat(40)).failure).toMatch(/^CEILING_REACHED: .*runs in one wait/);
});

test("generations of started runs", () => {
  const at = (generation: number) =>
    scenario([start()], { items: [1] }, { origin: { parent: { id: "p", rootId: "r", generation } } });
  expect(at(CEILINGS.generations - 1).owed.effects.includes("statements")).toBe(true);
  expect(at(CEILINGS.generations).failure).toMatch(/^CEILING_REACHED: .*generations/);
});

describe("signals not yet taken", () => {
  test("are bounded in number, but one that ends the wait still gets through", () => {
    const full = range(CEILINGS.pendingSignals).reduce((run) => signalled(run, "other"), scenario([GO]).run);
    expect(refusalOf(() => signalled(full, "other")).kind).toBe("precondition");
    expect(signalled(full, "go").usage.transitions).toBe(1);
  });

  test("are bounded in bytes, each and together", () => {
    const { run } = scenario([GO]);
    expect(
      refusalOf(() => signalled(run, "other", objectOfBytes(CEILINGS.stateBytes + 1))).message,
    ).toContain("one signal");
    const half = objectOfBytes(CEILINGS.pendingSignalBytes / 2);
    const full = signalled(signalled(run, "other", half), "other", half);
    expect(refusalOf(() => signalled(full, "other")).message).toContain("the bytes of signals");
  });
});

test("a definition's size", () => {
  const padded = (bytes: number) =>
    planOf([{ wait_for_signal: { name: "go", filter: { match: { v: "x".repeat(bytes) } } } }]);
  const room = CEILINGS.definitionBytes - padded(0).canonicalJson.length;
  expect(padded(room).canonicalJson).toHaveLength(CEILINGS.definitionBytes);
  expect(refusalOf(() => padded(room + 1)).message).toMatch(/^definition: is larger than/);
});
