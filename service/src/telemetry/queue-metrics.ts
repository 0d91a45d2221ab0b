import { Gauge, type Registry } from "prom-client";
import { OTHER } from "./bounded-label.js";

export const MAX_QUEUES = 500;

export interface QueueFigures {
  readonly namespace: string;
  readonly queue: string;
  readonly handler: string;
  readonly waitingRuns: number;
  readonly oldestAgeMs: number;
  readonly workerCount: number;
}

/** Keeps the queues that have waited longest, and sums up the rest as one. */
export function foldQueues(queues: readonly QueueFigures[]): QueueFigures[] {
  const kept = queues.toSorted((a, b) => b.oldestAgeMs - a.oldestAgeMs);
  const rest = kept.splice(MAX_QUEUES);
  if (!rest[0]) return kept;
  const sum = (field: "waitingRuns" | "workerCount"): number =>
    rest.reduce((all, one) => all + one[field], 0);
  const labels = { namespace: OTHER, queue: OTHER, handler: OTHER };
  return [
    ...kept,
    { ...rest[0], ...labels, waitingRuns: sum("waitingRuns"), workerCount: sum("workerCount") },
  ];
}

/** Returns what sets the gauges of the queues. Without figures it clears them, since old ones would mislead. */
export function queueMetrics(registry: Registry): (queues: readonly QueueFigures[] | undefined) => void {
  const registers = [registry];
  const gauge = (name: string, help: string): Gauge =>
    new Gauge<string>({ name, help, labelNames: ["namespace", "queue", "handler"], registers });
  const waiting = gauge("weir_queue_waiting_runs", "Runs whose tasks wait for a worker, on all replicas.");
  const age = gauge("weir_queue_oldest_age_seconds", "How long ago the first in line was dispatched.");
  const workers = gauge(
    "weir_queue_workers",
    "Workers that are connected or have polled lately, on all replicas.",
  );
  const read = new Gauge({
    name: "weir_queues_read",
    help: "1 if the queues could be read, else 0.",
    registers,
  });

  return (queues) => {
    for (const one of [waiting, age, workers]) one.reset();
    read.set(queues ? 1 : 0);
    for (const { namespace, queue, handler, waitingRuns, oldestAgeMs, workerCount } of foldQueues(
      queues ?? [],
    )) {
      const labels = { namespace, queue, handler };
      waiting.set(labels, waitingRuns);
      age.set(labels, oldestAgeMs / 1000);
      workers.set(labels, workerCount);
    }
  };
}
