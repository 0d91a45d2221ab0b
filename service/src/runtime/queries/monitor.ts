import type { WorkflowName } from "../../engine/model/plan.js";
import type { MonitorStore, RegisteredVersion, WorkerRecord } from "../../store/monitor-store.js";
import { laneOf, partsOfLane } from "../commit/lanes.js";
import type { Presence } from "../matching/presence.js";
import type { Context } from "../support/context.js";

/** A worker counts as present for this long after its last poll or stream. */
const PRESENT_MS = 60_000;
const MAX_WORKERS = 1000;

export interface QueueStatus {
  readonly namespace: string;
  readonly queue: string;
  readonly handler: string;
  waitingRuns: number;
  oldestAgeMs: number;
  workerCount: number;
}

/** What there is, what waits, and who works on it. */
export class Monitor {
  constructor(
    private readonly context: Context,
    private readonly presence: Presence,
  ) {}

  get store(): MonitorStore {
    const { monitor } = this.context.store;
    if (!monitor) throw new Error("this store cannot be monitored");
    return monitor;
  }

  async workers(namespace?: string): Promise<WorkerRecord[]> {
    await this.presence.flush();
    return this.store.readWorkers(namespace, this.context.clock.nowMs() - PRESENT_MS, MAX_WORKERS);
  }

  allQueues(): Promise<QueueStatus[]> {
    return this.queues();
  }

  async queues(namespace?: string): Promise<QueueStatus[]> {
    const [counts, workers] = await Promise.all([
      this.store.countLanes(namespace ? `${namespace}:` : ""),
      this.workers(namespace),
    ]);
    const queues = new Map<string, QueueStatus>();
    const statusOf = (where: Pick<QueueStatus, "namespace" | "queue" | "handler">): QueueStatus => {
      const key = laneOf(where.namespace, where.queue, where.handler);
      const status = queues.get(key) ?? { ...where, waitingRuns: 0, oldestAgeMs: 0, workerCount: 0 };
      queues.set(key, status);
      return status;
    };
    for (const { lane, runs, oldestCreatedUs } of counts) {
      const { suspect: _suspect, ...where } = partsOfLane(lane);
      const status = statusOf(where);
      status.waitingRuns += runs;
      status.oldestAgeMs = Math.max(
        status.oldestAgeMs,
        this.context.clock.nowMs() - Math.floor(oldestCreatedUs / 1000),
      );
    }
    for (const { namespace: own, queue, handlers } of workers) {
      for (const handler of handlers) statusOf({ namespace: own, queue, handler }).workerCount++;
    }
    return [...queues.values()];
  }

  async versions(
    namespace: string,
    after: WorkflowName | undefined,
    limit: number,
  ): Promise<(RegisteredVersion & { isDefault: boolean })[]> {
    const versions = await this.store.listVersions(namespace, after, limit);
    const defaults = await this.context.store.resolve(
      versions.map(({ name }) => ({ namespace, name, version: "" })),
    );
    return versions.map((version, index) => ({ ...version, isDefault: defaults[index] === version.hash }));
  }
}
