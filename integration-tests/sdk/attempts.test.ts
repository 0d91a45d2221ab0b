// What a worker sends about an attempt that is slow, paid for or no longer wanted.
import { beforeAll, expect, test } from "@jest/globals";
import { handler, PermanentError, ReleaseTask, type Task, type TaskOptions, workflow } from "@weir/sdk";
import { HeartbeatRequestSchema, ReportTasksRequestSchema } from "@weir/sdk/proto";
import { eventually } from "../support/driver.js";
import { type Service, startService } from "../support/index.js";
import { abortReason, connect, deferred, QUIET } from "./helpers.js";
import { Relay } from "./relay.js";

let service: Service;
beforeAll(async () => {
  service = await startService();
});

/** Starts one task, whose handler ends by calling what `finish` is given. */
async function running(options: TaskOptions = {}) {
  const relay = await Relay.to(service.grpcAddress);
  const weir = connect(relay.address);
  const [began, ending] = [deferred<Task>(), deferred<(task: Task) => object>()];
  const work = handler("work", async (_state, task) => {
    began.resolve(task);
    return (await ending.promise)(task);
  });
  const flow = workflow("flow").step(work, { retry: { maxAttempts: 1 }, ...options });
  const worker = weir.worker({ workflows: [flow], ...QUIET });
  const run = await weir.dispatch(flow, {});
  const results = () =>
    [...relay.work, ...relay.requests("ReportTasks", ReportTasksRequestSchema)].flatMap(
      (sent) => sent.results,
    );
  const costs = () =>
    [...relay.work, ...relay.requests("Heartbeat", HeartbeatRequestSchema)].flatMap((sent) =>
      sent.costs.map((cost) => cost.costUnits),
    );
  const beats = () => relay.work.flatMap((sent) => sent.heartbeats).length;
  async function heartbeats(more: number) {
    const count = beats() + more;
    await eventually(() => expect(beats()).toBeGreaterThanOrEqual(count));
  }
  async function finish(end: (task: Task) => object) {
    const before = results().length;
    ending.resolve(end);
    await eventually(() => expect(results().length).toBeGreaterThan(before));
    return results().at(-1);
  }
  return { relay, worker, run, task: await began.promise, results, costs, heartbeats, finish };
}

const throwing = (error: Error) => (): never => {
  throw error;
};

test("a cost that is reported just before the handler returns takes no call of its own", async () => {
  const { worker, costs, finish } = await running();
  const result = await finish((task) => (task.reportCost(3), {}));
  await worker.stop();
  expect([result?.costUnits, costs()]).toEqual([3n, []]);
});

test("the running total is sent until it is accepted, before the result and after it", async () => {
  const { relay, worker, run, task, costs, finish } = await running();
  relay.freezeWork();
  task.reportCost(3);
  await eventually(() => expect(costs()).toEqual([3n]));
  relay.cutWork();
  await eventually(() => expect(costs()).toEqual([3n, 3n]));
  task.reportCost(4);
  await eventually(() => expect(costs().at(-1)).toBe(7n));
  expect((await finish(() => ({})))?.costUnits).toBe(7n);

  task.reportCost(1);
  await worker.stop();
  expect(costs().slice(3)).toEqual([8n]);
  relay.spoil("Heartbeat", "refuse");
  task.reportCost(1);
  await eventually(async () => expect((await run.status()).budget.usage.costUnits).toBe(9));
});

test.each<[string, (task: Task) => object, object]>([
  ["returns", () => ({ paid: true }), { outcome: { value: '{"paid":true}' }, interrupted: true }],
  ["throws", throwing(new Error("cut off")), { outcome: { case: "error" }, interrupted: true }],
  ["releases", throwing(new ReleaseTask()), { outcome: { case: "releaseAfter" }, interrupted: true }],
  [
    "fails for good",
    throwing(new PermanentError("declined")),
    { outcome: { case: "error" }, interrupted: false },
  ],
])("a revoked attempt sends heartbeats until its handler %s, and says so", async (_how, end, expected) => {
  const { run, task, heartbeats, finish } = await running({ leaseMs: 600 });
  await run.cancel();
  await abortReason(task.signal);
  await heartbeats(2);
  expect(await finish(end)).toMatchObject(expected);
});

test("an attempt that times out is reported only once its handler has ended", async () => {
  const { run, task, results, heartbeats, finish } = await running({ leaseMs: 600, timeoutMs: 100 });
  await abortReason(task.signal);
  await expect(run.result()).rejects.toThrow("timed out after 100 ms");
  await heartbeats(1);
  expect(results()).toEqual([]);
  expect((await finish(() => ({})))?.outcome.case).toBe("outputJson");
});

test.each<[string, (task: Task) => object, boolean]>([
  ["an error", throwing(new Error("declined")), false],
  ["an output that cannot be sent", () => ({ n: NaN }), true],
])("without an abort, %s is interrupted only if the work was done", async (_what, end, interrupted) => {
  expect(await (await running()).finish(end)).toMatchObject({ outcome: { case: "error" }, interrupted });
});

test("a stopping worker says that a handler which it leaves is still running, and later how it ended", async () => {
  const { worker, task, results, finish } = await running();
  task.signal.addEventListener("abort", () => task.reportCost(2));
  await worker.stop({ graceMs: 0 });
  expect(results()).toMatchObject([{ outcome: { case: "releaseAfter" }, stillRunning: true, costUnits: 2n }]);
  expect(await finish(() => ({ paid: true }))).toMatchObject({ outcome: { value: '{"paid":true}' } });
});

test("a handler that returns as soon as it times out does not complete its step", async () => {
  const weir = connect(service.grpcAddress);
  const givesUp = handler("gives_up", (_state, { signal }) =>
    abortReason(signal).then(() => ({ half: true })),
  );
  const flow = workflow("flow").step(givesUp, { timeoutMs: 50, retry: { maxAttempts: 1 } });
  weir.worker({ workflows: [flow], ...QUIET });
  for (let run = 0; run < 20; run++)
    await expect(weir.execute(flow, {})).rejects.toThrow("timed out after 50 ms");
});
