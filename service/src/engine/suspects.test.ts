import { expect, test } from "@jest/globals";
import type { JsonObject } from "@bufbuild/protobuf";
import { forEach, range, type Scenario, scenario, task } from "../../test/scenario.js";
import type { LeasedTask } from "./commands/lease.js";

const work = (retry: JsonObject = {}) => task("work", { retry: { initial_backoff: "0s", ...retry } });

/** Leases on a stream whatever is due, and begins it. */
function begin(s: Scenario, peers = 20) {
  const [leased] = [...s.lease({ peers, suspect: true, maxTasks: 1 }), ...s.lease({ peers, maxTasks: 1 })];
  confirm(s, leased!);
  return leased!;
}

const confirm = (s: Scenario, { item, sequence }: LeasedTask) =>
  s.send({ kind: "confirmStart", item, sequence });
const crash = (s: Scenario) => s.pass(30_000);

test.each([
  [2, [undefined, false, true]],
  [3, [undefined, false, true]],
  [4, [undefined, false, false, true]],
  [7, [undefined, false, false, false, false, true, true]],
])(
  "with %i attempts, a task that kills its workers fails only once it has run alone",
  (attempts, expected) => {
    const s = scenario([work({ max_attempts: attempts })]);
    const alone = [];
    while (s.status === "RUNNING") {
      alone.push(begin(s).suspicion?.alone);
      crash(s);
    }
    expect([alone, s.failure]).toEqual([expected, expect.stringContaining("kills its workers")]);
  },
);

test("losses leave a task its attempts for errors, and an error clears it of suspicion", () => {
  const s = scenario([work()]);
  for (let losses = 0; losses < 2; losses++) crash((begin(s), s));
  const suspected = [];
  while (s.status === "RUNNING") {
    const leased = begin(s);
    suspected.push([leased.attempt, !!leased.suspicion]);
    s.stumble(leased);
  }
  expect(suspected).toEqual([
    [3, true],
    [4, false],
    [5, false],
  ]);
});

test("a crowd that was lost together comes back several at a time, and singly after a second loss", () => {
  const s = scenario([work({ max_attempts: 9 })]);
  begin(s, 256);
  const shares = [1, 2].map(() => begin(crash(s)).suspicion?.maxSuspects);
  expect(shares).toEqual([9, 1]);
});

test("a suspect is offered apart from the other items of its step", () => {
  const s = scenario([forEach({ task: { handler: "work", retry: { initial_backoff: "0s" } } })], {
    items: range(3),
  });
  s.lease({ peers: 1, maxTasks: 1 });
  expect(crash(s).owed.offers.map(({ suspect }) => suspect)).toEqual([true, false]);
  expect(s.lease({ peers: 1 }).map(({ item }) => item)).toEqual([1, 2]);
  expect(s.lease({ peers: 1, suspect: true }).map(({ item }) => item)).toEqual([0]);
});

test("a lease of the unary calls that is lost uses up an attempt", () => {
  const s = scenario([work({ max_attempts: 2 })]);
  for (let losses = 0; losses < 2; losses++) crash((s.take(), s));
  expect(s.status).toBe("FAILED");
});

test("a task that was lost before it began keeps its only attempt, and has nothing to undo", () => {
  const s = scenario([{ ...work({ max_attempts: 1 }), compensation: { handler: "undo" } }]);
  const [lost] = s.lease({ peers: 1 });
  expect([confirm(crash(s), lost!), s.lease({ peers: 1 })[0]?.attempt]).toEqual([false, 1]);
  expect(s.cancel().status).toBe("CANCELLED");
});

test("its release does not clear the doubt that an earlier attempt left", () => {
  const s = scenario([{ ...work(), compensation: { handler: "undo" } }]);
  begin(s);
  const [waiting] = crash(s).lease({ peers: 1, suspect: true });
  s.cancel().report(waiting!, { kind: "release", afterMs: 0 });
  expect(s.take().undo?.entry.piece).toBe(0);
});

test("a task's timeout runs from its beginning, however long it waited for its turn", () => {
  const s = scenario([task("work", { timeout: "10s", retry: { max_attempts: 1 } })]);
  const [leased] = s.lease({ peers: 1 });
  expect([confirm(s.pass(20_000), leased!), s.pass(9999).status, s.pass(1).status]).toEqual([
    true,
    "RUNNING",
    "FAILED",
  ]);
});
