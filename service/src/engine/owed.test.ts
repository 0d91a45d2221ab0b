import { expect, test } from "@jest/globals";
import { forEach, range, scenario, START_MS, start, task } from "../../test/scenario.js";

const NOTHING = {
  offers: [],
  wakeAtMs: undefined,
  effects: [],
  newsSequence: 0,
};

test("a task is owed a worker, then its lease's end, then its retry's time, then a worker", () => {
  const s = scenario([task("a")]);
  const offered = {
    ...NOTHING,
    offers: [{ queue: "default", suspect: false, handler: "a", count: 1, bytesEach: expect.any(Number) }],
  };
  expect(s.owed).toEqual(offered);
  const leased = s.take();
  expect(s.owed).toEqual({ ...NOTHING, wakeAtMs: START_MS + 30_000 });
  s.report(leased, { kind: "release", afterMs: 500 });
  expect(s.owed).toEqual({ ...NOTHING, wakeAtMs: START_MS + 500 });
  expect(s.pass(500).owed).toEqual(offered);
});

test("a for-each offers what its concurrency allows, and wakes for the soonest of its times", () => {
  const s = scenario([forEach({ max_concurrency: 3 })], { items: range(9) });
  expect(s.owed.offers[0]?.count).toBe(3);
  const [first] = s.lease();
  expect(s.owed.offers).toEqual([]);
  s.report(first!, { kind: "release", afterMs: 40_000 });
  expect(s.owed).toMatchObject({ offers: [{ count: 1 }], wakeAtMs: START_MS + 30_000 });
});

test("a run that waits for a signal is owed nothing, and a delayed one only its time", () => {
  expect(scenario([{ wait_for_signal: { name: "go" } }]).owed).toEqual(NOTHING);
  expect(scenario([{ delay: { duration: "1s" } }]).owed).toEqual({ ...NOTHING, wakeAtMs: START_MS + 1000 });
});

test("a start is owed its runs, and a wait a look when it opens and when news would decide it", () => {
  const s = scenario([start({ group_key: "g" }), { wait_for_workflows: { group_key: "g" } }], {
    items: [1, 2],
  });
  expect(s.owed).toEqual({ ...NOTHING, effects: ["children"] });
  const children = s.createChildren();
  expect(s.owed).toEqual({ ...NOTHING, effects: ["look"] });
  expect(s.look().owed).toEqual(NOTHING);
  const looks = children.map(({ id }) => {
    s.send({ kind: "news", sighting: { id, sequence: 6, outcome: "completed" } });
    return s.owed.effects.includes("look");
  });
  expect(looks).toEqual([false, true]);
});

test("every end and every retry is owed to the waiters, and an ended run nothing else", () => {
  const s = scenario([forEach()], { items: range(3) });
  s.fail(s.lease({ maxTasks: 2 })[0]!);
  expect(s.pass(30_000).owed).toEqual({ ...NOTHING, newsSequence: s.run.sequence });
  expect(s.retry().owed.newsSequence).toBe(s.run.sequence);
  for (const ended of [
    s.cancel(),
    scenario([task("a")]).work(),
    scenario([{ delay: { duration: "1s" } }]).cancel(),
  ]) {
    expect(ended.owed).toEqual({ ...NOTHING, newsSequence: ended.run.sequence });
  }
});
