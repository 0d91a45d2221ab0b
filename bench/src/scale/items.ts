import { deepStrictEqual, ok, strictEqual } from "node:assert";
import { randomUUID } from "node:crypto";
import { Agent } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { createClient } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-node";
import { MonitorService, WorkflowService } from "@weir/sdk/proto";
import { range } from "../load.js";
import { sdkClient } from "../weir/sdk.js";
import { type Dispatch, grpcDispatch, runInOneCall } from "../weir/stubs.js";
import * as flows from "../weir/workflows.js";
import { randomText } from "../work.js";
import { AGENTS } from "./agents.js";
import { FEATURES } from "./features.js";
import { BESIDE } from "./neighbours.js";
import { parked } from "./parked.js";
import { MOST_PARKED_MIB, type Scene, times } from "./scene.js";

const MEGABYTE = 1_000_000;

export interface Item {
  name: string;
  /** What the size counts. */
  unit: string;
  size: number;
  replicas?: number;
  mostPeakMib?: number;
  play(scene: Scene, size: number): Promise<void>;
}

async function forEach(scene: Scene, size: number): Promise<void> {
  await scene.startWarmWorker();
  await scene.timed("run", async () => {
    const { visit_results } = await scene.weir.execute(flows.forEach, { items: range(size) });
    strictEqual(visit_results.succeeded, size);
  });
}

async function children(scene: Scene, size: number): Promise<void> {
  await scene.startWarmWorker();
  const expected = range(size).map((n) => n + 1);
  await scene.timed("run", async () =>
    deepStrictEqual(await sdkClient(scene.weir).children(randomUUID(), range(size)), expected),
  );
}

async function waiters(scene: Scene, size: number): Promise<void> {
  const gate = await scene.weir.dispatch(flows.gate, {});
  let ids: string[] = [];
  await scene.timed("park", async () => {
    ids = await scene.dispatchAll(size, () => scene.weir.dispatch(flows.waiter, { gateId: gate.id }));
  });
  await scene.settle();
  await scene.timed("wake", async () => {
    await gate.signal("go", { n: size });
    await scene.expectAll(ids, () => size);
  });
}

async function loop(scene: Scene, turns: number): Promise<void> {
  await scene.startWarmWorker();
  await scene.timed("run", async () =>
    strictEqual((await scene.weir.execute(flows.loop, { n: 0, turns })).n, turns),
  );
}

async function backlog(scene: Scene, size: number): Promise<void> {
  let ids: string[] = [];
  await scene.timed("fill", async () => {
    ids = await scene.dispatchAll(size, (n) => scene.weir.dispatch(flows.steps(1), { n }));
  });
  await scene.settle();
  await scene.startWorker();
  await scene.timed("drain", () => scene.expectAll(ids, (n) => n + 1));
}

/** The results are counted only afterwards, since reading them would read the states again. */
async function largeBacklog(scene: Scene, size: number): Promise<void> {
  const { weir, server } = scene;
  const text = randomText(MEGABYTE);
  await times(size, (n) => weir.dispatch(flows.steps(1), { ...{ text }, n }), 4);
  await scene.settle();
  const before = await server.traffic();
  await scene.startWorker();
  await scene.timed("drain", async () => {
    for (let left = size; left > 0; await sleep(100)) {
      const { queues } = await weir.call(MonitorService.method.listQueues, {});
      left = queues.reduce((sum, { waitingRuns }) => sum + waitingRuns, 0);
    }
  });
  await scene.settle();
  const readBytes = (await server.traffic()).sentBytes - before.sentBytes;
  scene.figures.push({
    name: "times that each state is read",
    value: readBytes / size / MEGABYTE,
    most: 1.5,
  });
  let completed = 0;
  for await (const { status } of weir.list({ workflowName: "steps1" }))
    completed += Number(status === "completed");
  strictEqual(completed, size);
}

async function watches(scene: Scene, size: number): Promise<void> {
  const ids = await scene.dispatchAll(size, () => scene.weir.dispatch(flows.gate, {}));
  const runs = ids.map((id) => scene.weir.run(id));
  const streams = runs.map((run) => run.watch());
  await scene.timed("open", () =>
    times(size, async (n) => strictEqual((await streams[n]?.next())?.value?.status, "waiting_for_signal")),
  );
  await scene.settle();
  scene.figures.push({ name: "open, server RSS MiB", value: scene.serverMib("VmRSS") });
  await scene.timed("end", () =>
    times(size, async (n) => {
      await runs[n]?.signal("go", { n });
      let last: unknown;
      for await (const { state } of streams[n] ?? []) last = state?.n;
      strictEqual(last, n);
    }),
  );
}

async function states(scene: Scene, bytes: number): Promise<void> {
  await scene.startWarmWorker();
  const text = randomText(bytes);
  async function run(n: number): Promise<void> {
    const input = { n, text };
    const state = (await scene.weir.execute(flows.steps(3), input)) as typeof input;
    ok(state.n === n + 3 && state.text === text, "the state came back changed");
  }
  await scene.timed("run", () => times(100, run, 4));
}

async function connectJson(scene: Scene, size: number): Promise<void> {
  await scene.startWarmWorker();
  await scene.weir.register(flows.steps(3));
  const { WEIR_ADDRESS, WEIR_HTTP_URL } = scene.server.env;
  const transport = createConnectTransport({
    baseUrl: WEIR_HTTP_URL,
    httpVersion: "1.1",
    useBinaryFormat: false,
    nodeOptions: { agent: new Agent({ keepAlive: true }) },
  });
  const protocols: Record<string, Dispatch> = {
    json: createClient(WorkflowService, transport).dispatch,
    grpc: grpcDispatch(WEIR_ADDRESS),
  };
  for (const [phase, dispatch] of Object.entries(protocols)) {
    const run = async (n: number): Promise<void> =>
      strictEqual(await runInOneCall(dispatch, randomUUID(), 3, n), n + 3);
    await times(500 / scene.settings.shrink, run);
    await scene.timed(phase, () => times(size, run));
  }
}

export const ITEMS: Item[] = [
  { name: "for-each", unit: "items", size: 10_000, play: forEach },
  { name: "children", unit: "children", size: 1000, play: children },
  { name: "waiters", unit: "waiters", size: 1000, play: waiters },
  { name: "loop", unit: "steps", size: 1000, play: loop },
  { name: "backlog", unit: "tasks", size: 10_000, play: backlog },
  { name: "large-backlog", unit: "states of 1 MB", size: 60, play: largeBacklog },
  { name: "parked", unit: "runs", size: 100_000, mostPeakMib: MOST_PARKED_MIB, play: parked },
  { name: "watches", unit: "streams", size: 500, play: watches },
  { name: "states", unit: "bytes", size: Math.ceil(2 ** 20 / 10), play: states },
  { name: "connect-json", unit: "runs", size: 1000, play: connectJson },
  { name: "replicas-parent", unit: "children", size: 1000, replicas: 2, play: children },
  { name: "replicas-backlog", unit: "tasks", size: 10_000, replicas: 2, play: backlog },
  ...AGENTS,
  ...FEATURES,
  ...BESIDE,
];
