import { Code } from "@connectrpc/connect";
import { beforeAll, describe, expect, test } from "@jest/globals";
import type { LeasedTask } from "@weir/sdk/proto";
import { task, workflow } from "./support/definitions.js";
import { byId, Driver, eventually, refusal } from "./support/driver.js";
import { type Service, startService, stubs } from "./support/index.js";
import { output, WorkStream } from "./support/work-stream.js";

let service: Service;
let other: Service;

beforeAll(async () => {
  service = await startService();
  other = await service.replica();
});

function enter() {
  const weir = new Driver(service);
  return { weir, elsewhere: new Driver(other, "gRPC", weir.namespace) };
}

const range = (count: number) => Array.from({ length: count }, (_, index) => index);
const each = (handler: string, fields = {}) => ({
  name: handler,
  for_each: { items_key: "items", task: { handler, ...fields } },
});

test("a stream holds no more than its slots, and a result makes room for the next task", async () => {
  const { weir } = enter();
  const runs = await Promise.all(range(4).map(() => weir.dispatch(workflow([task("a"), task("b")]))));
  const stream = await WorkStream.open(weir, ["a", "b"], 2);
  const held = await stream.take(2);
  for (let left = 8; left > 0; left--) {
    await stream.send({ slots: 2 });
    expect(stream.tasks).toEqual([]);
    await stream.send({ results: [output(held.shift()!)] });
    if (left > 2) held.push(...(await stream.take()));
  }
  for (const run of runs) await weir.result(run);
  expect(await stream.close()).toBeUndefined();
});

test.each([
  ["runs", (weir: Driver) => Promise.all(range(60).map(() => weir.dispatch(workflow([task("a")]))))],
  ["items", (weir: Driver) => weir.dispatch(workflow([each("a")]), { items: range(60) })],
])("a burst of %s is spread over idle workers", async (_what, burst) => {
  const { weir } = enter();
  const streams = await Promise.all(range(3).map(() => WorkStream.open(weir, ["a"], 256)));
  await burst(weir);
  await eventually(() => expect(streams.map(({ tasks }) => tasks.length)).toEqual([20, 20, 20]));
});

test("so is a backlog that another replica has listed", async () => {
  const { weir, elsewhere } = enter();
  const streams = await Promise.all(range(3).map(() => WorkStream.open(weir, ["a"], 256)));
  await Promise.all(range(60).map(() => elsewhere.dispatch(workflow([task("a")]))));
  await eventually(() => expect(streams.map(({ tasks }) => tasks.length)).toEqual([20, 20, 20]));
});

describe("a worker hears without a heartbeat", () => {
  test.each(["its own", "another"])("of a cancellation on %s replica", async (which) => {
    const { weir, elsewhere } = enter();
    const stream = await WorkStream.open(weir, ["a"], 1);
    const run = await weir.dispatch(workflow([task("a", { lease: "600s" })]));
    const [{ token }] = await stream.take();
    await (which === "another" ? elsewhere : weir).workflows.cancelRun(byId(run));
    await stream.until(() => stream.stale.includes(token));
  });

  test("that its task has lost a race, even one that it brought from another stream", async () => {
    const { weir, elsewhere } = enter();
    const race = {
      name: "race",
      for_each: { items_key: "items", mode: "WAIT_MODE_ANY", task: { handler: "a" } },
    };
    await weir.dispatch(workflow([race]), { items: range(2) });
    const [winner, loser] = await weir.leaseMany("a", 2);
    const stream = await WorkStream.open(elsewhere, ["a"], 1);
    await stream.send({ heartbeats: [loser!.token] });
    await weir.complete(winner!);
    await stream.until(() => stream.stale.includes(loser!.token));
  });
});

test("a replica that shuts down moves its workers on, and another takes their results, twice over", async () => {
  const leaving = await service.replica();
  const weir = new Driver(leaving);
  const first = await WorkStream.open(weir, ["a"], 1);
  const run = await weir.dispatch(workflow([task("a")]));
  const [leased] = await first.take();
  const stopped = leaving.stop();
  await first.until(() => first.closing);
  await first.send({ costs: [{ token: leased.token, costUnits: 3n }] });
  expect([await first.close(), await stopped]).toEqual([undefined, 0]);

  const stays = new Driver(service, "gRPC", weir.namespace);
  const second = await WorkStream.open(stays, ["a"], 0);
  for (const n of [1, 2]) await second.send({ results: [output(leased, { n })] });
  expect(await stays.result(run)).toEqual({ n: 1 });
  expect((await stays.get(run)).budget?.usage?.costUnits).toBe(3n);
});

test("a worker whose slots are all taken is listed, with what it says of them", async () => {
  const { weir } = enter();
  const { monitor } = stubs(service, "gRPC", weir.namespace);
  const stream = await WorkStream.open(weir, ["a"], 0, { workerId: "full" });
  await monitor.listWorkers({});
  const load = { slots: 4, busySlots: 4, stalled: true, longestHandler: "a", longestTime: { seconds: 70n } };
  await stream.send({ load });
  expect((await monitor.listWorkers({})).workers).toMatchObject([{ workerId: "full", load }]);
  expect((await monitor.listQueues({})).queues).toMatchObject([{ handler: "a", workerCount: 1 }]);
});

test("a worker that has stopped or died is not listed, until it is back", async () => {
  const { weir } = enter();
  const { monitor } = stubs(service, "gRPC", weir.namespace);
  const listed = async () => (await monitor.listWorkers({})).workers.map(({ workerId }) => workerId).sort();
  const open = (workerId: string) => WorkStream.open(weir, ["a"], 1, { workerId });
  const [stopping, dying] = await Promise.all([open("stopping"), open("dying")]);
  expect(await listed()).toEqual(["dying", "stopping"]);
  await Promise.all([stopping.close(), dying.break()]);
  await eventually(async () => expect(await listed()).toEqual([]));
  await open("dying");
  expect(await listed()).toEqual(["dying"]);
});

describe("tasks that were lost with their worker", () => {
  const brief = { lease: "1s", retry: { initial_backoff: "0s" } };

  test.each([
    ["its lease", brief],
    ["a timeout that is shorter", { ...brief, lease: "60s", timeout: "1s" }],
  ])("come back one at a time, when %s runs out", async (_what, fields) => {
    const { weir } = enter();
    const doomed = await WorkStream.open(weir, ["a"], 10);
    const runs = await Promise.all(range(3).map(() => weir.dispatch(workflow([task("a", fields)]))));
    await doomed.take(3);
    await doomed.break();
    const stream = await WorkStream.open(weir, ["a"], 10);
    for (let left = 3; left > 0; left--) {
      const [suspect] = await stream.take();
      expect(suspect).toMatchObject({ attempt: 2, confirmStart: true, suspicion: { maxSuspects: 1 } });
      await stream.send({ starting: [suspect.token] });
      expect([stream.tasks, stream.stale]).toEqual([[], []]);
      await stream.send({ results: [output(suspect)] });
    }
    for (const run of runs) await weir.result(run);
  });

  test("cost a task with one attempt nothing, if it had not begun", async () => {
    const { weir } = enter();
    const doomed = await WorkStream.open(weir, ["a"], 2);
    await weir.dispatch(workflow([task("a", { lease: "1s", retry: { max_attempts: 1 } })]));
    await weir.dispatch(workflow([task("a", { lease: "1s", retry: { max_attempts: 1 } })]));
    const [begun, waiting] = await doomed.take(2);
    await doomed.send({ starting: [begun.token] });
    await doomed.break();
    expect(await weir.lease("a")).toMatchObject({ runId: waiting!.runId, attempt: 1 });
    expect((await weir.failure({ id: begun.runId })).message).toContain("the lease was lost");

    const late = await WorkStream.open(weir, ["b"], 1);
    await late.send({ starting: [waiting!.token] });
    expect(late.stale).toContain(waiting!.token);
  });
});

describe("a worker that keeps states", () => {
  const doc = "x".repeat(50_000);
  const keys = ({ stateUpdate }: LeasedTask) => [
    stateUpdate?.reset,
    stateUpdate?.members.map(({ keyJson }) => JSON.parse(keyJson)),
  ];

  test("is sent only what has changed, and a for-each's state once", async () => {
    const { weir } = enter();
    const stream = await WorkStream.open(weir, ["a", "b", "c"], 1, { stateCacheBytes: 1_000_000n });
    const run = await weir.dispatch(workflow([task("a"), task("b"), each("c")]), { doc, n: 0 });
    const sent = [];
    for (const value of [{ n: 1, items: [1, 2] }, {}, {}, {}]) {
      const [leased] = await stream.take();
      sent.push(keys(leased));
      await stream.send({ results: [output(leased, value)] });
    }
    expect(sent).toEqual([
      [true, ["doc", "n"]],
      [false, ["n", "items"]],
      [true, ["doc", "n"]],
      [false, []],
    ]);
    await stream.until(() => stream.forgotten.includes(run.id));
  });

  test("is told to forget what it has no room for", async () => {
    const { weir } = enter();
    const stream = await WorkStream.open(weir, ["a", "b"], 2, { stateCacheBytes: 60_000n });
    const first = await weir.dispatch(workflow([task("a"), task("b")]), { doc });
    const [leased] = await stream.take();
    await weir.dispatch(workflow([task("a")]), { doc });
    await stream.take();
    expect(stream.forgotten).toEqual([first.id]);
    await stream.send({ results: [output(leased)] });
    expect(keys((await stream.take())[0])).toEqual([true, ["doc"]]);
  });
});

test("large tasks come in messages that a client can read by default", async () => {
  const { weir } = enter();
  await weir.dispatch(workflow([each("a")]), { items: range(12), doc: "x".repeat(1_500_000) });
  const requests = async function* () {
    yield { hello: { handlers: [{ name: "a" }] }, slots: 12 };
    await new Promise(() => {});
  };
  const counts = [];
  for await (const { tasks } of weir.workers.work(requests())) {
    if (tasks.length > 0 && counts.push(tasks.length) === 6) break;
  }
  expect(counts).toEqual([2, 2, 2, 2, 2, 2]);
});

test.each([
  ["hello: is required", [{ slots: 1 }]],
  ["hello.handlers", [{ hello: {} }]],
  [
    "hello: belongs in the first",
    [{ hello: { handlers: [{ name: "a" }] } }, { hello: { handlers: [{ name: "a" }] } }],
  ],
  ["heartbeats[0]", [{ hello: { handlers: [{ name: "a" }] } }, { heartbeats: ["nonsense"] }]],
  ["before its first request", []],
])("a bad request ends the stream, and says why: %s", async (message, requests) => {
  const { weir } = enter();
  const call = async () => {
    for await (const response of weir.workers.work(
      (async function* () {
        yield* requests;
      })(),
    ))
      void response;
  };
  expect((await refusal(call(), Code.InvalidArgument)).message).toContain(message);
});

test("the HTTP port says where the stream is served", async () => {
  const response = await fetch(`${service.httpUrl}/weir.v1.WorkerService/Work`, {
    method: "POST",
    headers: { "content-type": "application/connect+json" },
    body: Buffer.from([0, 0, 0, 0, 2, 123, 125]),
  });
  expect(await response.text()).toContain("needs the gRPC port");
});
