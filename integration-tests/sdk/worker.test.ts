import { beforeAll, expect, test } from "@jest/globals";
import {
  handler,
  parseJson,
  PermanentError,
  ReleaseTask,
  stringifyJson,
  type Task,
  workflow,
} from "@weir/sdk";
import { eventually } from "../support/driver.js";
import { type Service, startService } from "../support/index.js";
import { abortReason, connect, deferred, eventKinds, QUIET } from "./helpers.js";
import { Relay } from "./relay.js";

let service: Service;
beforeAll(async () => {
  service = await startService();
});

const ONCE = { retry: { maxAttempts: 1 } };

/** A handler that says when it has begun, and returns when it is told to. */
function blocking(name = "block") {
  const began = deferred<Task>();
  const finish = deferred<object>();
  const block = handler(name, (_state, task) => {
    began.resolve(task);
    return finish.promise;
  });
  return { block, began: began.promise, finish: finish.resolve };
}

test("fills its slots and no more", async () => {
  const weir = connect(service.grpcAddress);
  const full = deferred();
  let running = 0;
  let peak = 0;
  const double = handler("double", async (_state: object, task: Task<number>) => {
    peak = Math.max(peak, ++running);
    if (running === 4) full.resolve();
    await full.promise;
    await new Promise((resolve) => setTimeout(resolve, task.itemIndex % 3));
    running--;
    return { n: task.item * 2 };
  });
  const flow = workflow<{ items: number[] }>("each").forEach("items", double);
  weir.worker({ workflows: [flow], concurrency: 4, ...QUIET });
  const items = Array.from({ length: 40 }, (_, index) => index);
  const { double_results } = await weir.execute(flow, { items });
  expect(double_results.results).toEqual(items.map((index) => ({ index, output: { n: index * 2 } })));
  expect(double_results.winner).toMatchObject({
    index: expect.any(Number),
    output: { n: expect.any(Number) },
  });
  expect(peak).toBe(4);
});

test("results of one tick share a report", async () => {
  const relay = await Relay.to(service.grpcAddress);
  const weir = connect(relay.address);
  const all = deferred();
  let began = 0;
  const meet = handler("meet", () => {
    if (++began === 20) all.resolve();
    return all.promise;
  });
  const flow = workflow("meet").step(meet);
  weir.worker({ workflows: [flow], ...QUIET });
  await Promise.all(Array.from({ length: 20 }, () => weir.execute(flow, {})));
  expect(relay.work.map(({ results }) => results.length).filter(Boolean)).toEqual([20]);
});

test("a handler can fail, release its task, report costs and name the next step", async () => {
  const weir = connect(service.grpcAddress);
  const seen: Task[] = [];
  const moody = handler({ name: "moody", costUnits: 50 }, (_state, task) => {
    seen.push(task);
    if (seen.length === 1) throw new ReleaseTask({ afterMs: 5 });
    task.reportCost(2);
    if (seen.length === 2) throw new Error("once more");
    task.reportCost(3);
    return { _next_step: "_end" };
  });
  const flow = workflow("moody")
    .step(moody, { nextSteps: ["_end"], retry: { initialBackoffMs: 1 } })
    .step("never");
  weir.worker({ workflows: [flow], ...QUIET });
  const run = await weir.dispatch(flow, {});
  expect(await run.result()).toEqual({});
  expect(seen.map(({ attempt }) => attempt)).toEqual([1, 1, 2]);
  expect(new Set(seen.map(({ id }) => id)).size).toBe(1);
  expect((await run.status()).budget.usage.costUnits).toBe(7);
});

test.each<[string, () => object]>([
  ["no use trying", () => Promise.reject(new PermanentError("no use trying"))],
  ['output["n"] is NaN', () => ({ n: NaN })],
  ["too many for a request of 8 MiB", () => ({ text: "é".repeat(5 << 20) })],
])("fails at the first attempt: %s", async (message, run) => {
  const weir = connect(service.grpcAddress);
  const flow = workflow("hopeless").step(handler("hopeless", run));
  weir.worker({ workflows: [flow], ...QUIET });
  const dispatched = await weir.dispatch(flow, {});
  await expect(dispatched.result()).rejects.toMatchObject({
    failure: { reason: "task_failed", step: "hopeless", message: expect.stringContaining(message) },
  });
  expect((await eventKinds(dispatched)).filter((kind) => kind === "taskLeased")).toHaveLength(1);
});

test("an outage is reported once, and the result that waited for its end gets through", async () => {
  const relay = await Relay.to(service.grpcAddress);
  const weir = connect(relay.address);
  const { block, began, finish } = blocking();
  const flow = workflow("slow").step(block, ONCE);
  const errors: Error[] = [];
  weir.worker({ workflows: [flow], onError: (error) => errors.push(error) });
  const result = weir.execute(flow, {});
  await began;
  relay.spoil("Work", "refuse", "refuse", "refuse");
  relay.cutWork();
  finish({ done: true });
  expect(await result).toEqual({ done: true });
  expect(errors).toMatchObject([{ code: "unavailable" }]);
});

test("a stream that falls silent is left in time to keep its leases", async () => {
  const relay = await Relay.to(service.grpcAddress);
  const weir = connect(relay.address);
  const { block, began, finish } = blocking();
  const flow = workflow("slow").step(block, { leaseMs: 3000, ...ONCE });
  weir.worker({ workflows: [flow], ...QUIET });
  const result = weir.execute(flow, {});
  await began;
  relay.freezeWork();
  await relay.next("Work");
  await eventually(() =>
    expect(relay.work.flatMap(({ heartbeats }) => heartbeats).length).toBeGreaterThan(3),
  );
  finish({ done: true });
  expect(await result).toEqual({ done: true });
});

test("a worker has a stream to each address, and no more tasks than its concurrency over both", async () => {
  const relays = [await Relay.to(service.grpcAddress), await Relay.to((await service.replica()).grpcAddress)];
  const weir = connect(
    relays.map(({ address }) => address),
    { namespace: "both" },
  );
  let [running, peak] = [0, 0];
  const work = handler("work", async () => {
    peak = Math.max(peak, ++running);
    await new Promise((resolve) => setTimeout(resolve, 20));
    running--;
  });
  const flow = workflow("flow").step(work).step(work);
  weir.worker({ workflows: [flow], concurrency: 6, ...QUIET });
  await eventually(() => expect(relays.map(({ work: sent }) => sent.at(-1)?.slots)).toEqual([3, 3]));
  const dispatchers = relays.map(({ address }) => connect(address, { namespace: "both" }));
  for (const dispatcher of dispatchers) await dispatcher.execute(flow, {});
  expect(relays.map(({ work: sent }) => sent.flatMap(({ results }) => results).length)).toEqual([2, 2]);
  await Promise.all(Array.from({ length: 60 }, (_, index) => dispatchers[index % 2]!.execute(flow, {})));
  expect(peak).toBe(6);
});

test("cancelling a run aborts its handler", async () => {
  const weir = connect(service.grpcAddress);
  const { block, began, finish } = blocking();
  const flow = workflow("cancelled").step(block, { leaseMs: 1500 });
  weir.worker({ workflows: [flow], ...QUIET });
  const run = await weir.dispatch(flow, {});
  const { signal } = await began;
  expect(signal.aborted).toBe(false);
  await run.cancel();
  expect(await abortReason(signal)).toMatchObject({ code: "aborted" });
  finish({});
});

test("a timeout aborts the handler, which keeps its slot until it returns", async () => {
  const weir = connect(service.grpcAddress);
  const { block, began, finish } = blocking();
  let returned = false;
  const after = workflow("after").step(handler("after", () => ({ returned })));
  const flow = workflow("timed").step(block, { timeoutMs: 300, ...ONCE });
  weir.worker({ workflows: [flow, after], concurrency: 1, ...QUIET });
  const run = await weir.dispatch(flow, {});
  const task = await began;
  const next = await weir.dispatch(after, {});
  expect(await abortReason(task.signal)).toMatchObject({ code: "deadline_exceeded" });
  await expect(run.result()).rejects.toMatchObject({ failure: { reason: "task_failed" } });
  expect((await next.status()).tasks).toMatchObject({ queuedCount: 1 });
  returned = true;
  finish({});
  expect(await next.result()).toEqual({ returned: true });
});

test("stop() lets a running handler finish, and takes no further task", async () => {
  const weir = connect(service.grpcAddress);
  const { block, began, finish } = blocking();
  const flow = workflow("drain").step(block).step(block);
  const worker = weir.worker({ workflows: [flow], concurrency: 1, ...QUIET });
  const run = await weir.dispatch(flow, {});
  const task = await began;
  const stopped = worker.stop();
  finish({ first: true });
  await stopped;
  expect(task.signal.aborted).toBe(false);
  expect(await run.status()).toMatchObject({
    state: { first: true },
    currentStepIndex: 1,
    tasks: { queuedCount: 1 },
  });
});

test("stop() hands back what outlasts the grace period, with no attempt used", async () => {
  const weir = connect(service.grpcAddress);
  const { block, began } = blocking();
  const flow = workflow("handed_back").step(block, ONCE);
  const worker = weir.worker({ workflows: [flow], pollWaitMs: 20_000 });
  const run = await weir.dispatch(flow, {});
  const task = await began;
  await worker.stop({ graceMs: 0 });
  expect(task.signal.reason).toMatchObject({ code: "cancelled" });

  weir.worker({ handlers: [handler("block", (_state, { attempt }) => ({ attempt }))], ...QUIET });
  expect(await run.result()).toEqual({ attempt: 1 });
  expect(await eventKinds(run)).toContain("taskReleased");
});

test("every handler gets a copy of a large state, exact in its numbers and its keys", async () => {
  const weir = connect(service.grpcAddress);
  const input = parseJson(
    `{"doc":[{"__proto__":{"a":1}},"${"x".repeat(5000)}"],"exact":0.12345678901234567890}`,
  );
  const seen: string[] = [];
  const spoil = handler("spoil", (state: { doc: unknown[] }) => {
    seen.push(JSON.stringify(state.doc), stringifyJson({ ...state, doc: 0 }));
    state.doc.length = 0;
    return { long: 2n ** 70n };
  });
  const flow = workflow<{ doc: unknown[] }>("flow").step(spoil).step(spoil);
  weir.worker({ workflows: [flow], ...QUIET });
  await weir.execute(flow, input as { doc: unknown[] });
  expect([seen[2], seen[3]]).toEqual([
    seen[0],
    `{"doc":0,"exact":0.12345678901234567890,"long":${2n ** 70n}}`,
  ]);
});

test("workers that come and go under load lose no task", async () => {
  const weir = connect(service.grpcAddress);
  const add = handler("add", async (state: { n: number }) => ({ n: state.n + 1 }));
  const flow = workflow<{ n: number }>("relay").retry(ONCE.retry).step(add).step(add).step(add);
  let finished = false;
  const results = Promise.all(Array.from({ length: 15 }, () => weir.execute(flow, { n: 0 })));
  const turnover = (async () => {
    while (!finished) {
      const began = deferred();
      const noticed = handler("add", (state: { n: number }, task) => (began.resolve(), add.run(state, task)));
      const worker = weir.worker({ handlers: [noticed], concurrency: 32, ...QUIET });
      await Promise.race([began.promise, results.catch(() => {})]);
      await worker.stop({ graceMs: 0 });
    }
  })();
  expect(await results.finally(() => (finished = true))).toEqual(Array(15).fill({ n: 3 }));
  await turnover;
});
