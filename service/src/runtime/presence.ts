import type { WorkerRecord } from "../store/monitor-store.js";
import type { Context } from "./context.js";
import type { PollRequest } from "./poll.js";

const MAX_WORKERS = 10_000;
const WORKERS_PER_WRITE = 30;

interface Sighted {
  request: PollRequest;
  openPolls: number;
}

/** Remembers which workers poll here, and writes that down now and then, so that a poll costs no write. */
export class Presence {
  private readonly workers = new Map<string, Sighted>();

  constructor(private readonly context: Context) {}

  /** Returns the function to call when the poll has ended. */
  polls(request: PollRequest): () => void {
    const key = `${request.namespace}:${String(request.queue.length)}:${request.queue}:${request.workerId}`;
    const sighted = this.workers.get(key) ?? { request, openPolls: 0 };
    if (this.workers.size < MAX_WORKERS) this.workers.set(key, sighted);
    sighted.request = request;
    sighted.openPolls++;
    return () => sighted.openPolls--;
  }

  async flush(): Promise<void> {
    const seenMs = this.context.clock.nowMs();
    const records: WorkerRecord[] = [];
    for (const [key, { request, openPolls }] of this.workers) {
      const { namespace, workerId, queue, costs } = request;
      records.push({ namespace, workerId, queue, handlers: [...costs.keys()], seenMs });
      if (openPolls === 0) this.workers.delete(key);
    }
    for (let from = 0; from < records.length; from += WORKERS_PER_WRITE)
      await this.context.store.monitor?.writeWorkers(records.slice(from, from + WORKERS_PER_WRITE));
  }
}
