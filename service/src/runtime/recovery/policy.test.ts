import { describe, expect, test } from "@jest/globals";
import { forEach, range, scenario, type Scenario, task } from "../../../test/scenario.js";
import { type Facts, needsReminder, nextHeaderWrite } from "./policy.js";

const NOW = 100_000;
const JUST_CHANGED: Facts = {
  commitMs: NOW,
  rests: false,
  busy: false,
  onlyLeases: false,
  offers: "none",
  listed: false,
  headerBehind: false,
  headerMs: NOW,
  headerWrites: 0,
  pressure: "none",
};

test.each<[string, Partial<Facts>, number, "rests" | "does not rest"]>([
  ["has ended", { rests: true }, 0, "does not rest"],
  ["has ended, and is still telling its waiters", { rests: true, busy: true }, 1000, "does not rest"],
  ["waits for a signal", {}, 1000, "rests"],
  ["has a timer that is near", { busy: true }, 1000, "does not rest"],
  ["keeps changing", { commitMs: Infinity }, 5000, "does not rest"],
  ["keeps changing, and has a reminder", { commitMs: Infinity, headerBehind: true }, 2500, "does not rest"],
  ["has a task running", { onlyLeases: true }, 5000, "does not rest"],
  ["still has tasks running after that", { onlyLeases: true, headerWrites: 1 }, 5000, "rests"],
  ["has a task running, on a crowded replica", { onlyLeases: true, pressure: "crowded" }, 1000, "rests"],
  [
    "has a task running, on a replica short of memory",
    { onlyLeases: true, pressure: "overweight" },
    0,
    "rests",
  ],
  ["has a task that a worker here may take", { offers: "warm" }, 1000, "rests"],
  ["was just claimed for such a task", { offers: "warm", commitMs: 0 }, 1000, "rests"],
  ["keeps changing while such a task waits", { offers: "warm", commitMs: Infinity }, 1000, "does not rest"],
  ["has tasks running and one that no worker here takes", { offers: "some cold" }, 0, "does not rest"],
  ["has had that task listed", { offers: "some cold", listed: true }, 1000, "rests"],
  ["has only tasks that no worker here takes", { offers: "all cold" }, 0, "rests"],
  ["is on a replica that closes", { offers: "warm", pressure: "closing" }, 0, "rests"],
])("a run that %s", (_what, changes, afterMs, outcome) => {
  const facts = { ...JUST_CHANGED, ...changes };
  const atMs = Math.max(NOW, nextHeaderWrite(facts, NOW).atMs);
  expect([atMs - NOW, nextHeaderWrite(facts, atMs).rest]).toEqual([afterMs, outcome === "rests"]);
});

describe("a commit on top of a resting one with a lease", () => {
  const next = (s: Scenario) => s.lease({ maxTasks: 1 });

  test.each<[string, object, (s: Scenario) => unknown, boolean]>([
    ["leases the next task", task("b"), next, false],
    ["leases a task whose lease ends sooner", task("b", { lease: "5s" }), next, true],
    ["leaves the next task for a worker", task("b"), () => {}, true],
    ["leases one of several items", forEach(), next, true],
    ["begins a wait", { wait_for_signal: { name: "go" } }, () => {}, true],
    ["ends the run", { delay: { duration: "0s" } }, () => {}, true],
  ])("that %s", (_what, step, then, reminds) => {
    const s = scenario([task("a"), step as never], { items: range(2) });
    const leased = s.take();
    const before = s.run;
    s.pass(1000).succeed(leased);
    then(s);
    expect(needsReminder(before, s.run, s.nowMs)).toBe(reminds);
  });
});
