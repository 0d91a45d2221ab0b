import { setTimeout as sleep } from "node:timers/promises";
import { fromBinary } from "@bufbuild/protobuf";
import { durationFromMs } from "@bufbuild/protobuf/wkt";
import * as pb from "@weir/sdk/proto";
import { until } from "../until.js";
import { dispatchOf, Load, METHODS } from "./load.js";
import type { Scene } from "./scene.js";
import { prepare, Wire } from "./wire.js";

const OVERLOAD = 10;
const MEASURE_MS = 2000;
const RECOVER_WITHIN_MS = 120_000;
const REFUSE_WITHIN_MS = 5000;
const BYSTANDER_WITHIN_MS = 5000;
const RESOURCE_EXHAUSTED = 8;
const UNAVAILABLE = 14;
const MIB = 1024 * 1024;

export interface Outcome {
  readonly figures: Record<string, number | string>;
  /** Each claim, and whether it held. */
  readonly checks: Record<string, boolean>;
}

export interface Shape {
  readonly inputBytes: number;
  readonly batchSize: number;
  /** Of each run. One by default. */
  readonly tasks?: number;
  /** Opened during the flood and never read: as many on a small run as on one of 1 MiB. */
  readonly watchers?: number;
}

function percentile(values: number[], share: number): number {
  return Math.round(values.toSorted((a, b) => a - b)[Math.floor((values.length - 1) * share)] ?? 0);
}

async function unfinished(scene: Scene, namespace: string, { acknowledged }: Load): Promise<number> {
  const isOver = async (): Promise<boolean> =>
    !scene.alive || (await scene.completedCount(namespace)) >= acknowledged.length;
  await until(isOver, RECOVER_WITHIN_MS, 250);
  const completed = await scene.completedIds(namespace);
  return acknowledged.filter((id) => !completed.has(id)).length;
}

/** Runs a second, from dispatch to completion, with enough under way to keep the replica busy. */
async function capacityOf(scene: Scene, namespace: string, load: Load, underWay: number): Promise<number> {
  // The first runs pay for starting the worker and for compiling code.
  await Promise.all(Array.from({ length: Math.ceil(underWay / load.batchSize) }, () => load.send()));
  await unfinished(scene, namespace, load);
  const [startMs, before] = [performance.now(), load.acknowledged.length];
  await load.closedLoop(underWay, () => performance.now() < startMs + MEASURE_MS);
  await unfinished(scene, namespace, load);
  return (1000 * (load.acknowledged.length - before)) / (performance.now() - startMs);
}

async function openWatchers(wire: Wire, count: number, seconds: number): Promise<void> {
  const watches = [0, MIB].map(async (inputBytes) => {
    const { messages } = await wire.call(prepare(METHODS.dispatch, dispatchOf(inputBytes, "unserved")));
    const { run } = fromBinary(pb.DispatchResponseSchema, messages[0] as Buffer);
    const watch = prepare(METHODS.watchRun, { run: { case: "runId", value: run?.id ?? "" } });
    for (let opened = 0; opened < count / 2; opened++) {
      wire.open(watch);
      if (opened % 100 === 99) await sleep((200 * 1000 * seconds) / count);
    }
  });
  await Promise.all(watches);
}

/** How many runs completed in each quarter of this time. */
async function progress(scene: Scene, namespace: string, seconds: number): Promise<number[]> {
  const counts = [await scene.completedCount(namespace)];
  while (counts.length <= 4)
    counts.push(await sleep(250 * seconds).then(() => scene.completedCount(namespace)));
  return counts.slice(1).map((count, index) => count - (counts[index] as number));
}

/** Whether each run is either answered or refused, and some are answered. */
async function readAtOnce(wire: Wire, ids: string[]): Promise<boolean> {
  const calls = ids.slice(0, 1000).map((value) => ({
    call: { case: "getRun" as const, value: { run: { case: "runId" as const, value } } },
  }));
  const { messages } = await wire.call(prepare(METHODS.batch, { calls }));
  const answers = messages.flatMap((message) => fromBinary(pb.BatchResponseSchema, message).answers);
  const read = answers.filter(({ answer }) => answer.case === "getRun").length;
  const refused = answers.filter(
    ({ answer }) => answer.case === "error" && answer.value.code === RESOURCE_EXHAUSTED,
  );
  return read > 0 && read + refused.length === calls.length;
}

export async function flood(
  scene: Scene,
  namespace: string,
  shape: Shape,
  seconds: number,
): Promise<Outcome> {
  const underWay = shape.inputBytes < MIB ? 500 : 12;
  const worker = await scene.startWorker(namespace, underWay);
  const [wire, watchWire] = [new Wire(scene.address, namespace), new Wire(scene.address, namespace)];
  const newLoad = (): Load => new Load(wire, shape.inputBytes, shape.batchSize, shape.tasks);
  const load = newLoad();
  const capacity = await capacityOf(scene, namespace, load, underWay);
  const acknowledgedBefore = load.acknowledged.length;

  const watching = shape.watchers ? openWatchers(watchWire, shape.watchers, seconds) : undefined;
  if (watching) await sleep(500);
  const [sent, completions] = await Promise.all([
    load.openLoop(OVERLOAD * capacity, seconds),
    progress(scene, namespace, seconds),
    watching,
  ]);
  const endMs = performance.now();
  const lost = await unfinished(scene, namespace, load);
  const recoveryMs = performance.now() - endMs;
  const readBack = shape.inputBytes < MIB || (await readAtOnce(wire, load.acknowledged));
  const after = newLoad();
  if (scene.alive) await after.send();
  const workerErrors = worker.stop();
  wire.close();
  watchWire.close();

  return {
    figures: {
      "capacity, runs/s": Math.round(capacity),
      "sent, times capacity": (sent / seconds / capacity).toFixed(1),
      acknowledged: load.acknowledged.length - acknowledgedBefore,
      "refused, by code": JSON.stringify(Object.fromEntries(load.failures)),
      "refusal p50, p99 in ms": [0.5, 0.99].map((share) => percentile(load.refusalsMs, share)).join(", "),
      "completed in each quarter": completions.join(", "),
      "backlog cleared in s": (recoveryMs / 1000).toFixed(1),
    },
    checks: {
      "the load was sent in full": sent >= 0.9 * OVERLOAD * capacity * seconds,
      "every refusal is retryable": [...load.failures.keys()].every(
        (code) => code === RESOURCE_EXHAUSTED || code === UNAVAILABLE,
      ),
      "refusals are quick": percentile(load.refusalsMs, 0.99) <= REFUSE_WITHIN_MS,
      "results are taken throughout": completions.every(Boolean) && workerErrors.length === 0,
      "every acknowledged run completes": lost === 0,
      ...(shape.inputBytes >= MIB && { "one batch may ask for all their states": readBack }),
      "dispatches are taken again": after.acknowledged.length === shape.batchSize,
    },
  };
}

/** One namespace has a backlog, which its worker is busy with. Another runs the same workflow once. */
export async function backlog(scene: Scene, size: number): Promise<Outcome> {
  const [crowded, quiet] = [new Wire(scene.address, "crowded"), new Wire(scene.address, "quiet")];
  const load = new Load(crowded, 0, 500);
  await load.closedLoop(1000, () => scene.alive && load.acknowledged.length < size);
  const workers = [await scene.startWorker("quiet", 1), await scene.startWorker("crowded", 500)];
  await until(() => scene.completedCount("crowded"), RECOVER_WITHIN_MS);

  const startMs = performance.now();
  const { messages } = await quiet.call(
    prepare(METHODS.dispatch, { ...dispatchOf(0), wait: durationFromMs(60_000) }),
  );
  const tookMs = Math.round(performance.now() - startMs);
  const left = load.acknowledged.length - (await scene.completedCount("crowded"));
  for (const worker of workers) worker.stop();
  const { run } = fromBinary(pb.DispatchResponseSchema, messages[0] ?? Buffer.alloc(0));
  return {
    figures: { backlog: load.acknowledged.length, "single run, ms": tookMs, "backlog left by then": left },
    checks: {
      "the single run completes quickly":
        run?.status === pb.RunStatus.COMPLETED && tookMs <= BYSTANDER_WITHIN_MS,
      "it does not wait for the backlog": left > size / 2,
    },
  };
}
