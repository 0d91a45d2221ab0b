import { waitVerdict } from "./commands/dependencies.js";
import { costWith, TASK_OVERHEAD_BYTES } from "./commands/lease.js";
import { exceeded } from "./limits.js";
import { type Run, stepOf } from "./run.js";
import { firstOf } from "./tree.js";

/** Tasks that a worker could take now. The numbers are upper bounds. */
export interface Offer {
  readonly queue: string;
  readonly handler: string;
  readonly count: number;
  readonly bytesEach: number;
}

/** All that is outstanding for a run. It follows from the run alone, and each part is safe to do twice. */
export interface Owed {
  readonly offer: Offer | undefined;
  /** When a delay ends, a lease expires or a retry falls due. It may be in the past. */
  readonly wakeAtMs: number | undefined;
  /** The runs of a start must be created. */
  readonly children: boolean;
  /** The dependencies must be read, to begin the wait or to end it. */
  readonly look: boolean;
  /** If not 0, the waiters must have heard of the run as it stood at this sequence. */
  readonly newsSequence: number;
}

export function offerOf(run: Run, nowMs: number): Offer | undefined {
  const { work } = run;
  const plan = stepOf(run).task;
  if (!work || !plan || run.end) return undefined;
  const retries = (firstOf(work.retries)?.atMs ?? Infinity) <= nowMs ? work.retries.size : 0;
  const count = Math.min(work.total - work.fresh + retries, plan.maxConcurrency - work.leases.size);
  if (count <= 0) return undefined;
  if (work.leases.size > 0 && exceeded(run.limits, "maxCostUnits", costWith(run, work.lastCost)))
    return undefined;
  return {
    queue: plan.queue,
    handler: plan.handler,
    count,
    bytesEach: TASK_OVERHEAD_BYTES + run.state.bytes,
  };
}

function wakeTimeOf({ work, wakeAtMs, end }: Run, nowMs: number): number | undefined {
  if (end) return undefined;
  if (!work) return wakeAtMs;
  const retryAtMs = firstOf(work.retries)?.atMs ?? 0;
  // A retry that is already due waits for a worker or a free slot, not for a time.
  const soonest = Math.min(
    firstOf(work.expiries)?.expiresAtMs ?? Infinity,
    retryAtMs > nowMs ? retryAtMs : Infinity,
  );
  return soonest === Infinity ? undefined : soonest;
}

export function owed(run: Run, nowMs: number): Owed {
  const { wait } = run;
  return {
    offer: offerOf(run, nowMs),
    wakeAtMs: wakeTimeOf(run, nowMs),
    children: run.start?.created === false,
    look: wait !== undefined && (!wait.registered || waitVerdict(run, wait) !== "open"),
    newsSequence: run.newsSequence,
  };
}
