import { expect, test } from "@jest/globals";
import fc from "fast-check";
import { range, scenario, task } from "../../test/scenario.js";
import { deadlockOf, type Waiter } from "./deadlock.js";
import { sightingOf } from "./model/progress/dependencies.js";

/** Runs 0 to 5 may wait. The others are at work. */
const graphs = fc
  .array(fc.tuple(fc.uniqueArray(fc.nat(6), { minLength: 1, maxLength: 3 }), fc.nat(2)), {
    minLength: 1,
    maxLength: 6,
  })
  .map((waits) =>
    waits.map(([on, spare], id): Waiter => ({
      id: String(id),
      active: on.map(String),
      spare: spare % on.length,
    })),
  );

/** The members of every set of runs in which each needs some other of the set. */
function stuckOf(waiters: Waiter[]) {
  const sets = range(2 ** waiters.length).map((bits) => waiters.filter((_, at) => bits & (1 << at)));
  const closed = sets.filter((set) =>
    set.every(({ active, spare }) => set.filter(({ id }) => active.includes(id)).length > spare),
  );
  return new Set(closed.flat());
}

test("a deadlock is found exactly where brute force finds one, with a shortest real path", () => {
  const lengths = new Set<number | undefined>();
  fc.assert(
    fc.property(graphs, (waiters) => {
      const stuck = [...stuckOf(waiters)];
      let reached = ["0"];
      const steps = range(waiters.length).find(() => {
        reached = stuck.filter(({ id }) => reached.includes(id)).flatMap(({ active }) => active);
        return reached.includes("0");
      });
      const path = deadlockOf("0", waiters);
      lengths.add(path?.length);
      expect(path?.length).toBe(steps === undefined ? undefined : steps + 2);
      if (!path) return;
      expect([path[0], path.at(-1)]).toEqual(["0", "0"]);
      path
        .slice(1)
        .forEach((next, at) => expect(stuck.find(({ id }) => id === path[at])?.active).toContain(next));
    }),
    { seed: 1, numRuns: 2000 },
  );
  expect([...lengths]).toEqual(expect.arrayContaining([undefined, 2, 3, 4]));
});

test("a retry that closes a cycle while its waiter is about to fail is found to be a deadlock", () => {
  const second = scenario([task("a"), { wait_for_workflow: { state_key: "first" } }]);
  const first = scenario([{ wait_for_workflow: { run_id: second.id } }]).look();
  second.fail(second.take());
  first.send({ kind: "news", sighting: sightingOf(second.run) });
  expect(second.retry().work({ first: first.id }).look().status).toBe("WAITING_FOR_WORKFLOWS");
  expect(first.look().look().failure).toMatch(/^DEADLOCK/);
});
