import { expect, test } from "@jest/globals";
import { breach, scenario, start, task } from "../../../test/scenario.js";

test("a start makes one run for each item, stores their ids in order, and moves on", () => {
  const s = scenario([start()], { items: [{ topic: "a" }, "b", [1], null], secret: 1 });
  const children = s.createChildren();
  expect(children.map(({ state }) => state)).toEqual([
    { topic: "a", start_item_index: 0 },
    { item: "b", start_item_index: 1 },
    { item: [1], start_item_index: 2 },
    { item: null, start_item_index: 3 },
  ]);
  expect(s.state.started_workflow_ids).toEqual(children.map(({ id }) => id));
  expect([s.status, children[0]!.status]).toEqual(["COMPLETED", "RUNNING"]);
  expect(s.run.usage).toMatchObject({ startedRuns: 4, transitions: 1, costUnits: 0 });
});

test("a child inherits the state less the items and result keys, then its item, then its index", () => {
  const step = start({ inherit_state: true, result_key: "ids", payload_key: "p" });
  const s = scenario([step], { items: [{ a: 2, start_item_index: 9 }, 7], ids: ["old"], a: 1 });
  expect(s.createChildren().map(({ state }) => state)).toEqual([
    { a: 2, start_item_index: 0 },
    { a: 1, p: 7, start_item_index: 1 },
  ]);
});

test("a child has its own version, hash and budget", () => {
  const definition = { name: "child", version: "v7", budget: { max_cost_units: 3 }, steps: [task("work")] };
  const s = scenario([start({ definition })], { items: [1] }, { limits: { maxTransitions: 1 } });
  const { run } = s.createChildren()[0]!;
  expect([run.plan.version, run.budget]).toEqual(["v7", { maxCostUnits: 3 }]);
  expect(run.plan.hash).not.toBe(s.run.plan.hash);
});

test("an empty list starts nothing, and a missing one fails the run", () => {
  expect(scenario([start()], { items: [] }).state.started_workflow_ids).toEqual([]);
  expect(scenario([start()]).failure).toMatch(/^INVALID_STATE: .*"items"/);
});

test("each visit starts other runs, and a late confirmation of the last one is ignored", () => {
  const s = scenario([start(), task("again", { next_steps: ["start"] })], { items: [1] });
  const { sequence } = s.run.progress.start!;
  const [first] = s.createChildren();
  s.work({ _next_step: "start" }).send({ kind: "childrenCreated", sequence });
  expect(s.owed.effects.includes("children")).toBe(true);
  expect(s.createChildren()[0]!.id).not.toBe(first!.id);
});

test("the runs of a start are owed even after the parent is cancelled", () => {
  const s = scenario([start()], { items: [1, 2] }).cancel();
  expect(s.createChildren()).toHaveLength(2);
  expect([s.status, s.owed.effects.includes("children")]).toEqual(["CANCELLED", false]);
});

test("no run starts if one child's first state would break its budget", () => {
  const bytes = '{"item":"long","start_item_index":1}'.length;
  const parent = (max_state_bytes: number) => {
    const definition = { name: "child", budget: { max_state_bytes }, steps: [task("work")] };
    return scenario([start({ definition })], { items: ["a", "long"] });
  };
  expect(parent(bytes).createChildren()).toHaveLength(2);
  const s = parent(bytes - 1);
  expect(s.failure).toContain("the run for item 1 cannot start");
  expect([s.breach, s.owed.effects.includes("children")]).toEqual([
    breach("max_state_bytes", bytes - 1, bytes),
    false,
  ]);
});

test("a child named by reference is judged by what was pinned at dispatch", () => {
  const steps = [start({ workflow: { name: "agent" } })];
  const pinned = (maxStateBytes?: number) =>
    scenario(
      steps,
      { items: [1] },
      { origin: { pins: [{ name: "agent", version: "", hash: "h", maxStateBytes }] } },
    );
  expect(pinned().owed.effects.includes("children")).toBe(true);
  expect(pinned(5).breach).toMatchObject({ limit: 5 });
  expect(scenario(steps, { items: [1] }).failure).toContain('"agent" was not registered');
});
