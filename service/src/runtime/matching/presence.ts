import type { WorkerLoad, WorkerRecord } from "../../store/monitor-store.js";
import type { Context } from "../support/context.js";
import type { WorkerSpec } from "./taker.js";

const MAX_WORKERS = 10_000;
const WORKERS_PER_WRITE = 30;

/** A worker that has called here since the last flush. */
export interface SeenWorker {
  worker: WorkerSpec;
  load?: WorkerLoad;
  openCalls: number;
  /** Its last stream here has ended without being told to move on. */
  left?: boolean;
}

/** Remembers which workers call here, and writes that down now and then, so that a call costs no write. */
export class Presence {
  private readonly workers = new Map<string, SeenWorker>();

  constructor(private readonly context: Context) {}

  /** The caller lowers `openCalls` when its poll or stream has ended. */
  see(worker: WorkerSpec): SeenWorker {
    const key = `${worker.namespace}:${String(worker.queue.length)}:${worker.queue}:${worker.workerId}`;
    const sighting = this.workers.get(key) ?? { worker, openCalls: 0 };
    if (this.workers.size < MAX_WORKERS) this.workers.set(key, sighting);
    sighting.worker = worker;
    sighting.openCalls++;
    sighting.left = false;
    return sighting;
  }

  async flush(): Promise<void> {
    const seenMs = this.context.clock.nowMs();
    const records: WorkerRecord[] = [];
    for (const [key, { worker, load, openCalls, left }] of this.workers) {
      const { namespace, workerId, queue, costs } = worker;
      const gone = left && openCalls === 0;
      records.push({ namespace, workerId, queue, handlers: [...costs.keys()], load, seenMs, gone });
      if (openCalls === 0) this.workers.delete(key);
    }
    for (let from = 0; from < records.length; from += WORKERS_PER_WRITE)
      await this.context.store.monitor?.writeWorkers(records.slice(from, from + WORKERS_PER_WRITE));
  }
}
