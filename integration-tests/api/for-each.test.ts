import { expect, test } from "@jest/globals";
import { FailureReason } from "@weir/sdk/proto";
import { ALL, ANY, AT_ONCE, forEach, quorum, range, task, workflow } from "../support/definitions.js";
import { byId, overBothProtocols, PATIENCE, stateOf } from "../support/driver.js";

overBothProtocols((connect) => {
  test("results are in item order, and the winner is the first to arrive", async () => {
    const weir = connect();
    const input = { items: ["a", { b: 1 }, null], brief: 42 };
    const run = await weir.dispatch(workflow([forEach({ maxFailures: 1 })]), input);
    const items = await weir.leaseMany("item", 3);
    expect(items.map(({ itemJson }) => JSON.parse(itemJson))).toEqual(input.items);
    expect(stateOf(items[0]!)).toEqual({ brief: 42 });
    await weir.complete(items[2]!, { n: 2 });
    await weir.fail(items[1]!);
    await weir.complete(items[0]!, { n: 0 });
    expect(await weir.result(run)).toEqual({
      ...input,
      each_results: {
        total: 3,
        succeeded: 2,
        failed: 1,
        skipped: 0,
        winner: { index: 2, output: { n: 2 } },
        results: [
          { index: 0, output: { n: 0 } },
          { index: 2, output: { n: 2 } },
        ],
        failures: [{ index: 1, error: "it broke" }],
      },
    });
  });

  test.each([
    ["any", ANY, 1],
    ["a quorum", quorum(2), 2],
  ])("once %s is reached, the rest are revoked and skipped", async (_, mode, needed) => {
    const weir = connect();
    const run = await weir.dispatch(workflow([forEach(mode)]), { items: range(4) });
    const items = await weir.leaseMany("item", 3);
    for (const item of items.slice(0, needed)) await weir.complete(item);
    expect((await weir.result(run)).each_results).toMatchObject({
      succeeded: needed,
      failed: 0,
      skipped: 4 - needed,
    });
    expect(await weir.complete(items[2]!)).toBe("stale");
    expect(await weir.poll("item")).toEqual([]);
  });

  test.each([
    ["all", ALL, 1],
    ["a quorum", quorum(2), 2],
    ["any", ANY, 3],
  ])("%s fails when it can no longer be met", async (_, mode, failures) => {
    const weir = connect();
    const run = await weir.dispatch(workflow([forEach(mode)]), { items: range(3) });
    for (const item of (await weir.leaseMany("item", 3)).slice(0, failures))
      expect(await weir.fail(item)).toBe("taken");
    expect(await weir.failure(run)).toMatchObject({ reason: FailureReason.TASK_FAILED, step: "each" });
  });

  test("items retry on their own, and RetryRun keeps those that finished", async () => {
    const weir = connect();
    const run = await weir.dispatch(workflow([forEach({}, { retry: { ...AT_ONCE, maxAttempts: 2 } })]), {
      items: range(2),
    });
    const [good, bad] = await weir.leaseMany("item", 2);
    await weir.complete(good!);
    await weir.fail(bad!, { permanent: false });
    const again = await weir.lease("item");
    expect(again).toMatchObject({ itemIndex: 1, attempt: 2 });
    await weir.fail(again, { permanent: false });
    await weir.failure(run);
    await weir.workflows.retryRun(byId(run));
    expect(await weir.work("item")).toMatchObject({ itemIndex: 1, taskId: bad!.taskId });
    expect((await weir.result(run)).each_results).toMatchObject({ succeeded: 2, failed: 0 });
  });

  test("max_concurrency bounds the items in flight", async () => {
    const weir = connect();
    const run = await weir.dispatch(workflow([forEach({ maxConcurrency: 2 })]), { items: range(5) });
    const [first] = await weir.leaseMany("item", 2);
    expect(await weir.poll("item")).toEqual([]);
    expect((await weir.get(run)).tasks).toMatchObject({ totalCount: 5, leasedCount: 2, queuedCount: 3 });
    await weir.complete(first!);
    expect(await weir.poll("item", { wait: PATIENCE })).toMatchObject([{ itemIndex: 2 }]);
  });

  test("each pass of a loop starts fresh", async () => {
    const weir = connect();
    const run = await weir.dispatch(workflow([forEach(), task("review", { nextSteps: ["each"] })]), {
      items: [1],
    });
    const first = await weir.work("item", { pass: 1 });
    await weir.work("review", { _next_step: "each" });
    expect((await weir.work("item", { pass: 2 })).taskId).not.toBe(first.taskId);
    await weir.work("review");
    expect((await weir.result(run)).each_results.results).toEqual([{ index: 0, output: { pass: 2 } }]);
  });

  test("results that cannot fit the state fail the run before the last one arrives", async () => {
    const weir = connect();
    const run = await weir.dispatch(workflow([forEach()], { budget: { maxStateBytes: 1000 } }), {
      items: range(5),
    });
    await weir.work("item", { text: "x".repeat(1000) });
    expect((await weir.failure(run)).budget).toMatchObject({ limitName: "max_state_bytes" });
  });

  test("an empty list completes, and a key that is missing or no list fails the run", async () => {
    const weir = connect();
    expect(stateOf(await weir.outcome([forEach()], { items: [] })).each_results).toMatchObject({
      total: 0,
      winner: null,
    });
    for (const input of [{}, { items: "abc" }]) {
      const { failure } = await weir.outcome([forEach()], input);
      expect(failure).toMatchObject({
        reason: FailureReason.INVALID_STATE,
        message: expect.stringContaining("items"),
      });
    }
  });
});
