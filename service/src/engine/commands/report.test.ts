import { describe, expect, test } from "@jest/globals";
import { forEach, range, type Scenario, scenario, task } from "../../../test/scenario.js";

/** Fails an attempt, and waits out the pause after it. */
function backoffMs(s: Scenario) {
  s.stumble(s.take());
  const pauseMs = s.owed.wakeAtMs! - s.nowMs;
  expect(s.pass(pauseMs - 1).lease()).toEqual([]);
  s.pass(1);
  return pauseMs;
}

function expectBackoffs(s: Scenario, fullMs: number[]) {
  for (const full of fullMs) {
    const pauseMs = backoffMs(s);
    expect(pauseMs).toBeGreaterThanOrEqual(full / 2);
    expect(pauseMs).toBeLessThanOrEqual(full);
  }
}

describe("results", () => {
  test("one is applied once, and sending it again is not stale", () => {
    const s = scenario([task("a", { next_steps: ["a"] })]);
    const first = s.take();
    expect(s.succeed(first, { n: 1, _next_step: "a" })).toBe("applied");
    s.take();
    expect([s.succeed(first, { n: 2 }), s.fail(first)]).toEqual(["repeated", "repeated"]);
    expect([s.state, s.run.usage.costUnits]).toEqual([{ n: 1 }, 1]);
  });

  test("a task that is released again and again gets a growing pause, until an attempt has ended", () => {
    const s = scenario([task("a")]);
    const pauseMs = (afterMs = 0) => {
      s.report(s.take(), { kind: "release", afterMs });
      const ms = (s.owed.wakeAtMs ?? s.nowMs) - s.nowMs;
      s.pass(ms);
      return ms;
    };
    expect(range(12).map(() => pauseMs())).toEqual([0, 0, 0, 10, 20, 40, 80, 160, 320, 640, 1000, 1000]);
    expect(pauseMs(5000)).toBe(5000);
    backoffMs(s);
    expect(pauseMs()).toBe(0);
  });

  test("a failure sent twice uses one attempt", () => {
    const s = scenario([task("a")]);
    const leased = s.take();
    expect([s.stumble(leased), s.stumble(leased)]).toEqual(["applied", "repeated"]);
    expect(s.pass(1000).take().attempt).toBe(2);
  });

  test("one from beyond the history is unknown", () => {
    const s = scenario([task("a")]);
    const leased = s.take();
    expect(s.succeed({ ...leased, sequence: leased.sequence + 1 })).toBe("unknown");
  });

  test("an error's text is cut between characters, and is never empty", () => {
    const s = scenario([task("a")]);
    const [message, stack] = [`x${"🦆".repeat(1000)}`, `x${"🦆".repeat(4000)}`];
    s.report(s.take(), { kind: "error", message, stack, permanent: true });
    expect(s.events.at(-2)).toMatchObject({ message: message.slice(0, 1999), stack: stack.slice(0, 7999) });
    s.fail(s.retry().take(), "");
    expect(s.failure).toContain("without a message");
  });
});

describe("retries", () => {
  test("a task has three attempts, and the run fails with the last error", () => {
    const s = scenario([task("a")]);
    expectBackoffs(s, [1000, 2000]);
    s.stumble(s.take(), "third");
    expect(s.failure).toBe("TASK_FAILED: third");
  });

  test("a permanent error skips the rest", () => {
    const s = scenario([task("a")]);
    s.fail(s.take());
    expect(s.status).toBe("FAILED");
  });

  test("the pause doubles up to a minute, or stays at a longer first one", () => {
    expectBackoffs(
      scenario([task("a", { retry: { max_attempts: 9, initial_backoff: "10s" } })]),
      [10_000, 20_000, 40_000, 60_000, 60_000],
    );
    expectBackoffs(scenario([task("a", { retry: { initial_backoff: "600s" } })]), [600_000, 600_000]);
  });

  test("the workflow's policy fills in the task's, field by field", () => {
    const retry = { max_attempts: 9, initial_backoff: "100s", max_backoff: "8s" };
    expectBackoffs(
      scenario({ retry, steps: [task("a", { retry: { initial_backoff: "2s" } })] }),
      [2000, 4000, 8000, 8000, 8000],
    );
  });

  test("items that fail together come back apart", () => {
    const s = scenario([forEach()], { items: range(20) });
    for (const leased of s.lease()) s.stumble(leased);
    expect(new Set(s.run.progress.work!.retries.valuesArray().map(({ atMs }) => atMs)).size).toBeGreaterThan(
      15,
    );
  });
});

describe("a release", () => {
  test("hands the task back for later, free and without using an attempt", () => {
    const s = scenario([task("a", { retry: { max_attempts: 1 } })]);
    s.report(s.take(), { kind: "release", afterMs: 5000 });
    expect(s.pass(4999).lease()).toEqual([]);
    expect([s.pass(1).take().attempt, s.run.usage.costUnits]).toEqual([1, 0]);
  });

  test.each([
    [-1e18, 0],
    [1e22, 31_536_000_000],
  ])("for %d ms lasts %d ms", (afterMs, lastsMs) => {
    const s = scenario([task("a")]);
    s.report(s.take(), { kind: "release", afterMs });
    expect(s.events.at(-1)).toMatchObject({ retryAtMs: s.nowMs + lastsMs });
  });
});
