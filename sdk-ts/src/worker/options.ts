import { randomBytes } from "node:crypto";
import { hostname } from "node:os";
import type { Definition } from "../builder/draft.js";
import { checkInteger, checkKeys, checkName } from "../checks.js";
import { invalid } from "../errors.js";
import type { Handler } from "../handler.js";
import { MAX_BATCH_SIZE } from "../transport/messages.js";

export interface WorkerOptions {
  /** Serve the handlers that these workflows, and those that they start, use on the worker's queue. */
  workflows?: readonly Definition[];
  handlers?: readonly Handler[];
  /** Defaults to the one queue that `workflows` use, else "default". */
  queue?: string;
  /** The most handlers that run at once. Defaults to 256. */
  concurrency?: number;
  /** Names the worker in the history of runs. Defaults to the host, the process and a random part. */
  id?: string;
  /** @deprecated It has no effect: a worker does not poll. */
  pollWaitMs?: number;
  /** Hears of an outage, once, and of handlers that do not return. Defaults to a line on stderr. */
  onError?: (error: Error) => void;
}

export interface WorkerSettings extends Required<
  Omit<WorkerOptions, "workflows" | "handlers" | "pollWaitMs">
> {
  handlers: Map<string, Handler>;
}

export function resolveWorkerOptions(options: WorkerOptions): WorkerSettings {
  checkKeys("a worker", options, [
    "workflows",
    "handlers",
    "queue",
    "concurrency",
    "id",
    "pollWaitMs",
    "onError",
  ]);
  const uses = (options.workflows ?? []).flatMap((workflow) => workflow.handlers);
  const queue = checkName("a worker's queue", options.queue ?? onlyQueue(uses.map((use) => use.queue)));
  const used = uses.filter((use) => use.queue === queue).map((use) => use.handler);
  const id = options.id ?? `${hostname().slice(0, 64)}-${process.pid}-${randomBytes(3).toString("hex")}`;
  return {
    queue,
    handlers: byName([...used, ...(options.handlers ?? [])], queue),
    concurrency: checkInteger("concurrency", options.concurrency ?? 256, 1, 1_000_000),
    id: checkName("a worker's id", id),
    onError: options.onError ?? logError,
  };
}

function logError(error: Error): void {
  console.error(`weir worker: ${JSON.stringify(error.message)}`);
}

function onlyQueue(queues: string[]): string {
  const distinct = [...new Set(queues)];
  if (distinct.length > 1) {
    throw invalid(
      `these workflows use the queues ${distinct.join(", ")}: start a worker for each, with queue set`,
    );
  }
  return distinct[0] ?? "default";
}

function byName(handlers: Handler[], queue: string): Map<string, Handler> {
  const named = new Map<string, Handler>();
  for (const handler of handlers) {
    if (typeof handler?.run !== "function") throw invalid("a worker takes handlers made by handler()");
    if ((named.get(handler.name) ?? handler) !== handler) {
      throw invalid(`two different handlers are named "${handler.name}"`);
    }
    named.set(handler.name, handler);
  }
  if (named.size === 0) throw invalid(`the worker has no handler for the queue "${queue}"`);
  if (named.size > MAX_BATCH_SIZE) throw invalid(`a worker serves ${MAX_BATCH_SIZE} handlers at most`);
  return named;
}
