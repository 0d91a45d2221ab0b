import { expect, test } from "@jest/globals";
import { FailureReason, RunStatus, WaitType } from "@weir/sdk/proto";
import { AT_ONCE, delay, signal, task, workflow } from "../support/definitions.js";
import { overBothProtocols, stateOf } from "../support/driver.js";
import { timestampMs } from "@bufbuild/protobuf/wkt";
import { setTimeout as sleep } from "node:timers/promises";

overBothProtocols((connect) => {
  test("outputs merge at the top level, and every key and value comes back as it went in", async () => {
    const weir = connect();
    const odd = '"_id":1,"$set":{"a.b":2},"__proto__":{"x":3},"":"\\u0000 żółć 🌊"';
    const run = await weir.dispatch(
      workflow([task("a")]),
      `{${odd},"big":9007199254740993,"deep":{"old":1}}`,
    );
    const leased = await weir.work("a", '{"deep":{"new":2},"bigger":-123456789012345678901234567890}');
    expect(leased.stateJson).toContain('"big":9007199254740993');
    const { stateJson } = await weir.ended(run);
    const parts = [
      '"_id":1',
      '"$set":{"a.b":2}',
      '"__proto__":{"x":3}',
      '"":"\\u0000 żółć 🌊"',
      '"deep":{"new":2}',
    ];
    for (const part of [...parts, '"big":9007199254740993', '"bigger":-123456789012345678901234567890']) {
      expect(stateJson).toContain(part);
    }
  });

  test("_next_step jumps to a listed step, forwards, backwards or to the end, and is not stored", async () => {
    const weir = connect();
    const run = await weir.dispatch(
      workflow([task("a", { nextSteps: ["c", "_end"] }), task("b"), task("c", { nextSteps: ["a"] })]),
    );
    await weir.work("a", { _next_step: "c" });
    await weir.work("c", { _next_step: "a" });
    await weir.work("a", { _next_step: "_end", n: 1 });
    expect(await weir.result(run)).toEqual({ n: 1 });
  });

  test.each([
    ['{"_next_step":"publish"}', "next_steps"],
    ["[1]", "object"],
    ["not JSON", "JSON"],
  ])("the output %s fails the run at once, and says what to change", async (output, hint) => {
    const weir = connect();
    const run = await weir.dispatch(workflow([task("draft"), signal("approved"), task("publish")]));
    await weir.work("draft", output);
    expect(await weir.failure(run)).toMatchObject({
      reason: FailureReason.INVALID_OUTPUT,
      message: expect.stringContaining(hint),
    });
  });

  test("a task waits for a worker of its handler and queue, and the status says which", async () => {
    const weir = connect();
    const run = await weir.dispatch(workflow([task("train", { queue: "gpu" })]));
    expect(await weir.poll("train")).toEqual([]);
    expect(await weir.poll("other", { queue: "gpu" })).toEqual([]);
    expect((await weir.get(run)).tasks).toMatchObject({ handler: "train", queue: "gpu", queuedCount: 1 });
    expect(await weir.lease("train", { queue: "gpu" })).toMatchObject({
      runId: run.id,
      step: "train",
      attempt: 1,
    });
  });

  test("a held poll gets a task that is dispatched later, and a report can lease the next", async () => {
    const weir = connect();
    const polled = weir.lease("a");
    await weir.dispatch(workflow([task("a"), task("b")]));
    const { tasks } = await weir.workers.reportTasks({
      results: [{ token: (await polled).token, outcome: { case: "outputJson", value: '{"n":1}' } }],
      next: { handlers: [{ name: "b" }] },
    });
    expect(tasks).toMatchObject([{ step: "b", stateJson: '{"n":1}' }]);
  });

  test("higher priority goes first, then the oldest run", async () => {
    const weir = connect();
    for (const [n, priority] of [0, 5, -1, 5, 0].entries()) {
      await weir.dispatch(workflow([task("a")], { priority }), { n });
      // Age is counted in milliseconds.
      await sleep(2);
    }
    const order = [];
    while (order.length < 5) order.push(stateOf(await weir.lease("a")).n);
    expect(order).toEqual([1, 3, 0, 4, 2]);
  });

  test("a result that is sent twice is applied once, and is not stale", async () => {
    const weir = connect();
    const run = await weir.dispatch(workflow([task("a"), task("b")]));
    const leased = await weir.work("a", { n: 1 });
    expect(await weir.complete(leased, { n: 1 })).toBe("taken");
    expect(await weir.get(run)).toMatchObject({
      currentStep: "b",
      budget: { usage: { transitions: 1, costUnits: 1n } },
    });
  });

  test("failed attempts back off, and the last one fails the run", async () => {
    const weir = connect();
    const run = await weir.dispatch(workflow([task("a")], { retry: { initialBackoff: "0.1s" } }));
    for (const attempt of [1, 2, 3]) {
      const leased = await weir.lease("a");
      expect(leased.attempt).toBe(attempt);
      await weir.fail(leased, { permanent: false });
    }
    expect(await weir.failure(run)).toMatchObject({
      reason: FailureReason.TASK_FAILED,
      message: expect.stringContaining("it broke"),
    });
    const times = (await weir.events(run)).flatMap(({ kind, time }) =>
      kind.case === "taskLeased" ? [timestampMs(time!)] : [],
    );
    expect(times[1]! - times[0]!).toBeGreaterThanOrEqual(50);
    expect(times[2]! - times[1]!).toBeGreaterThanOrEqual(100);
  });

  test("a lost lease uses up an attempt, and its result is stale", async () => {
    const weir = connect();
    const run = await weir.dispatch(workflow([task("a", { lease: "0.5s", retry: AT_ONCE })]));
    const lost = await weir.lease("a");
    const second = await weir.work("a", { from: "second" });
    expect(second).toMatchObject({ attempt: 2, taskId: lost.taskId });
    expect(await weir.complete(lost, { from: "lost" })).toBe("stale");
    expect((await weir.workers.heartbeat({ tokens: [lost.token] })).staleTokens).toEqual([lost.token]);
    expect(await weir.result(run)).toEqual({ from: "second" });
  });

  test("heartbeats keep a lease, but not past the timeout", async () => {
    const weir = connect();
    const run = await weir.dispatch(
      workflow([task("a", { lease: "1s", timeout: "2s", retry: { maxAttempts: 1 } })]),
    );
    const tokens = [(await weir.lease("a")).token];
    while ((await weir.workers.heartbeat({ tokens })).staleTokens.length === 0) await sleep(100);
    expect((await weir.failure(run)).message).toMatch(/time/);
    const { createTime, endTime } = await weir.get(run);
    expect(timestampMs(endTime!) - timestampMs(createTime!)).toBeGreaterThanOrEqual(2000);
  });

  test("a task that is handed back does not use up an attempt", async () => {
    const weir = connect();
    const run = await weir.dispatch(workflow([task("a", { retry: { maxAttempts: 1 } })]));
    await weir.report(await weir.lease("a"), { outcome: { case: "releaseAfter", value: {} } });
    await weir.work("a", { n: 1 });
    expect(await weir.result(run)).toEqual({ n: 1 });
  });

  test("a delay parks the run until its time, even one longer than a timer can hold", async () => {
    const weir = connect();
    const long = await weir.dispatch(workflow([delay("31536000s")]));
    const short = await weir.outcome([delay("0.2s")]);
    expect(short.status).toBe(RunStatus.COMPLETED);
    expect(timestampMs(short.endTime!) - timestampMs(short.createTime!)).toBeGreaterThanOrEqual(200);
    const { status, wait, createTime } = await weir.get(long);
    expect([status, wait!.type]).toEqual([RunStatus.DELAYED, WaitType.DELAY]);
    expect(wait!.wakeTime!.seconds - createTime!.seconds).toBe(31536000n);
  });
});
