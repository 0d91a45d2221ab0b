import { describe, expect, test } from "@jest/globals";
import { forEach, range, scenario, START_MS, task } from "../../../test/scenario.js";

describe("leasing", () => {
  test("a task waits for a worker with its handler and queue, and is leased once", () => {
    const s = scenario({ queue: "slow", steps: [task("a"), task("b", { queue: "gpu" })] });
    expect([s.lease({ handler: "b" }), s.lease({ queue: "default" })]).toEqual([[], []]);
    expect(s.pass(1e9).owed.offers[0]).toMatchObject({ queue: "slow", handler: "a" });
    const leased = s.take();
    expect([leased.attempt, s.lease()]).toEqual([1, []]);
    s.succeed(leased);
    expect(s.owed.offers[0]).toMatchObject({ queue: "gpu", handler: "b" });
  });

  test("a poll gets no more tasks or bytes than it has room for", () => {
    const s = scenario([forEach()], { items: range(9) });
    const { bytes } = s.take();
    expect(s.lease({ maxTasks: 2 })).toHaveLength(2);
    expect(s.lease({ maxBytes: 2 * bytes })).toHaveLength(2);
    expect(s.lease({ maxBytes: 2 * bytes - 1 })).toHaveLength(1);
  });

  test("an item that a dearer worker cannot afford yet is not offered until there is room", () => {
    const s = scenario({ budget: { max_cost_units: 5 }, steps: [forEach()] }, { items: range(2) });
    const cheap = s.take();
    expect([s.lease({ declaredCost: 5 }), s.owed.offers]).toEqual([[], []]);
    s.succeed(cheap);
    expect(s.owed.offers).toMatchObject([{ count: 1 }]);
  });
});

describe("leases", () => {
  test("a lost one uses up an attempt, and its result is stale but charged", () => {
    const s = scenario([task("a", { retry: { max_attempts: 2 } })]);
    const lost = s.take();
    expect(s.pass(29_999).run.progress.work?.leases.size).toBe(1);
    const second = s.pass(1).pass(1000).take();
    expect(second).toMatchObject({ attempt: 2, visit: lost.visit });
    expect(s.succeed(lost, { v: 1 })).toBe("stale");
    expect(s.pass(30_000).failure).toMatch(/^TASK_FAILED: the lease was lost/);
    expect([s.state, s.run.usage.costUnits]).toEqual([{}, 1]);
  });

  test("a late result counts until the loss is recorded", () => {
    const s = scenario([task("a")]);
    const leased = s.take();
    s.nowMs += 60_000;
    expect(s.succeed(leased)).toBe("applied");
  });

  test("heartbeats extend one, up to the timeout", () => {
    const s = scenario([task("a", { lease: "10s", timeout: "25s", retry: { max_attempts: 1 } })]);
    s.take();
    expect(s.pass(10_000, START_MS + 19_000).owed.wakeAtMs).toBe(START_MS + 19_000);
    expect(s.pass(9000, START_MS + 99_000).owed.wakeAtMs).toBe(START_MS + 25_000);
    expect(s.pass(6000, START_MS + 99_000).failure).toBe("TASK_FAILED: the attempt timed out after 25000 ms");
  });

  test("an output that comes after the timeout is late, though no tick has come before it", () => {
    const s = scenario([task("a", { timeout: "5s", retry: { max_attempts: 1 } })]);
    const leased = s.take();
    s.nowMs += 5000;
    expect([s.succeed(leased, { half: true }, 7), s.state, s.run.usage.costUnits]).toEqual(["stale", {}, 7]);
    expect(s.failure).toBe("TASK_FAILED: the attempt timed out after 5000 ms");
  });

  test("a heartbeat that was already counted does not extend one again", () => {
    const s = scenario([task("a", { lease: "10s" })]);
    const leased = s.take();
    s.pass(10_000, START_MS + 15_000).pass(5000, START_MS + 15_000);
    expect(s.succeed(leased)).toBe("stale");
  });

  test("a check of one that has ended or is not due changes nothing", () => {
    const s = scenario([forEach()], { items: [1, 2] });
    const leases = s.lease();
    s.succeed(leases[0]!);
    const { run } = s;
    s.send({ kind: "tick", leases: leases.map((leased) => ({ ...leased, aliveUntilMs: undefined })) });
    expect(s.run).toBe(run);
  });

  test("they expire in order on a clock with fractions", () => {
    const s = scenario([forEach()], { items: [1, 2] });
    s.pass(0.25).take();
    s.pass(999.75).take();
    expect(s.owed.wakeAtMs).toBe(START_MS + 30_000.25);
  });
});
