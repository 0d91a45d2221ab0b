import { describe, expect, test } from "@jest/globals";
import { forEach, range, scenario } from "../../../test/scenario.js";

const ANY = { mode: "WAIT_MODE_ANY" };
const TWO = { mode: "WAIT_MODE_QUORUM", quorum: 2 };
const three = (fields = {}) => scenario([forEach(fields)], { items: ["a", "b", "c"] });

describe("the result", () => {
  test("lists outputs in item order, names the first to arrive, and merges nothing else", () => {
    const s = scenario([forEach({ result_key: "" })], { items: ["a", "b"] });
    const [a, b] = s.lease();
    s.succeed(b!, { v: "b" });
    s.succeed(a!, { v: "a" });
    const results = [
      { index: 0, output: { v: "a" } },
      { index: 1, output: { v: "b" } },
    ];
    expect(s.state).toEqual({
      items: ["a", "b"],
      each_results: {
        total: 2,
        succeeded: 2,
        failed: 0,
        skipped: 0,
        winner: results[1],
        results,
        failures: [],
      },
    });
    expect(s.run.usage).toMatchObject({ transitions: 1, costUnits: 2 });
  });

  test("lists failures in item order", () => {
    const s = three({ max_failures: 3 });
    for (const leased of s.lease().reverse()) s.fail(leased, `no "${String(leased.item)}"`);
    const failures = range(3).map((index) => ({ index, error: `no "${String(index)}"` }));
    expect(s.state.out).toEqual({
      total: 3,
      succeeded: 0,
      failed: 3,
      skipped: 0,
      winner: null,
      results: [],
      failures,
    });
  });

  test("keeps only counts and failures with discard_outputs", () => {
    const s = three({ discard_outputs: true, max_failures: 1 }).work({ v: 1 }).work({ v: 2 });
    s.fail(s.take());
    expect(s.state.out).toMatchObject({ succeeded: 2, winner: null, results: [], failures: [{ index: 2 }] });
  });
});

describe("items", () => {
  test("get their own JSON and the state without the list", () => {
    const s = scenario([forEach()], '{"topic":"x","items":[9007199254740993,{"a":[1,2]},"x,y"]}');
    const leased = s.lease();
    expect(leased.map(({ itemJson }) => itemJson)).toEqual(["9007199254740993", '{"a":[1,2]}', '"x,y"']);
    expect(leased[0]!.state.json).toBe('{"topic":"x"}');
  });

  test("retry on their own", () => {
    const s = three();
    const [a, b, c] = s.lease();
    s.stumble(b!);
    s.succeed(a!);
    const again = s.pass(1000).lease();
    expect(again).toMatchObject([{ item: 1, attempt: 2 }]);
    s.succeed(again[0]!);
    s.succeed(c!);
    expect(s.state.out).toMatchObject({ succeeded: 3, failed: 0 });
  });

  test("are held to max_concurrency", () => {
    const s = three({ max_concurrency: 2 });
    const leased = s.lease();
    expect([leased.length, s.lease()]).toEqual([2, []]);
    s.succeed(leased[0]!);
    expect(s.lease()).toMatchObject([{ item: 2 }]);
  });

  test("cannot jump", () => {
    expect(three().work({ _next_step: "each" }).failure).toMatch(
      /^INVALID_OUTPUT: .*only a plain task step can jump/,
    );
    expect(three().work({ text: "_next_step", inner: { _next_step: "x" } }).status).toBe("RUNNING");
  });

  test("fail the run at once with an output that is no object", () => {
    expect(three({ max_failures: 3 }).work("[]").failure).toMatch(/^INVALID_OUTPUT/);
  });

  test.each([
    [{}, "the state has no such key"],
    [{ items: "abc" }, "it holds a string"],
    [{ items: {} }, "it holds an object"],
    [{ items: null }, "it holds null"],
  ])("must be a list, unlike in %j", (input, found) => {
    expect(scenario([forEach()], input).failure).toBe(
      `INVALID_STATE: the step needs a list under the state key "items", but ${found}`,
    );
  });
});

describe("modes", () => {
  test("all fails on the first failed item, and revokes the rest", () => {
    const s = three();
    const [a, b] = s.lease();
    s.fail(a!, "no luck");
    expect(s.failure).toBe("TASK_FAILED: 1 of 3 items failed, the last with: no luck");
    expect(s.succeed(b!)).toBe("stale");
  });

  test("all bears max_failures, and not one more", () => {
    const s = three({ max_failures: 1 });
    s.fail(s.take());
    expect(s.work().status).toBe("RUNNING");
    s.fail(s.take());
    expect(s.status).toBe("FAILED");
  });

  test("any ends on the first success, and skips the rest whether leased or not", () => {
    const s = three(ANY);
    const [a, b] = s.lease({ maxTasks: 2 });
    s.succeed(b!, { v: "b" });
    expect(s.state.out).toMatchObject({ succeeded: 1, skipped: 2, winner: { index: 1 } });
    expect([s.succeed(a!), s.run.usage.costUnits]).toEqual(["stale", 2]);
  });

  test("any fails only when every item has", () => {
    const s = three(ANY);
    const statuses = s.lease().map((leased) => (s.fail(leased), s.status));
    expect(statuses).toEqual(["RUNNING", "RUNNING", "FAILED"]);
  });

  test("quorum ends when it is reached", () => {
    const s = three(TWO).work();
    expect(s.status).toBe("RUNNING");
    expect(s.work().state.out).toMatchObject({ succeeded: 2, skipped: 1 });
  });

  test("quorum fails when it is out of reach", () => {
    const s = three(TWO);
    s.fail(s.take());
    expect(s.status).toBe("RUNNING");
    s.fail(s.take());
    expect(s.status).toBe("FAILED");
  });

  test("an empty list satisfies all, and too short a list fails the other modes", () => {
    expect(scenario([forEach()], { items: [] }).state.out).toMatchObject({ total: 0, winner: null });
    expect(scenario([forEach(ANY)], { items: [] }).failure).toMatch(/^INVALID_STATE/);
    expect(scenario([forEach(TWO)], { items: [1] }).failure).toContain(
      'needs 2 to succeed, but "items" lists 1',
    );
    expect(scenario([forEach(TWO)], { items: [1, 2] }).status).toBe("RUNNING");
  });
});
