import { TASK_OVERHEAD_BYTES, undoBytesOf } from "./commands/lease.js";
import { revokedLeases } from "./model/attempts.js";
import { awaitsRoom } from "./model/cost.js";
import type { TaskPlan } from "./model/plan.js";
import {
  type DependencyWait,
  waitsOf,
  waitsWithoutBound,
  waitVerdict,
} from "./model/progress/dependencies.js";
import { firstWaitAt, PLACE, roomUnder } from "./model/progress/handlers.js";
import { owesChildren } from "./model/progress/start.js";
import { findRetry, type Retry, type Work } from "./model/progress/work.js";
import { type Run, stepOf } from "./model/run.js";
import { heldBackBy, membershipsWakeMs } from "./permits/memberships.js";
import { firstOf } from "./support/tree.js";

/** Tasks that a worker could take now. The numbers are upper bounds. */
export interface Offer {
  readonly queue: string;
  readonly handler: string;
  /** Suspects are offered apart, as a worker may have room for other tasks and not for them. */
  readonly suspect: boolean;
  readonly count: number;
  readonly bytesEach: number;
}

/** Work outside a run or a ledger that it needs done. */
export type Effect =
  /** The runs of a start must be created, or those that hold its keys be found. */
  | "children"
  /** Runs that it started must be cancelled. */
  | "cancels"
  /** The dependencies must be read: to begin the wait, to end it, or to see if it has become a deadlock. */
  | "look"
  /** Ledgers must get its statements. */
  | "statements"
  /** A ledger's members must get its answers. */
  | "answers"
  /** Members that a ledger has paged out must get back in line. */
  | "recall";

/** All that is outstanding for a run. It follows from the run alone, and each part is safe to do twice. */
export interface Owed {
  /** One for each queue and handler, and one more for its suspects. */
  readonly offers: readonly Offer[];
  /** When a delay ends, a lease expires, a retry falls due or a timeout strikes. It may be in the past. */
  readonly wakeAtMs: number | undefined;
  readonly effects: readonly Effect[];
  /** If not 0, the waiters must have heard of the run as it stood at this sequence. */
  readonly newsSequence: number;
}

const NO_OFFERS: readonly Offer[] = [];

function offerFor(run: Run, plan: TaskPlan, suspect: boolean, count: number): Offer | undefined {
  if (count <= 0 || heldBackBy(run, plan) || awaitsRoom(run, plan)) return undefined;
  const bytesEach = TASK_OVERHEAD_BYTES + run.state.bytes + undoBytesOf(run);
  return { queue: plan.queue, handler: plan.handler, suspect, count, bytesEach };
}

export function offersOf(run: Run, nowMs: number): readonly Offer[] {
  const { work } = run.progress;
  const { task, tasks } = stepOf(run);
  if (!work || !task || run.end || run.paused) return NO_OFFERS;
  if (!tasks) {
    const isDue = (suspect: boolean): boolean => (findRetry(work, suspect)?.atMs ?? Infinity) <= nowMs;
    const room = roomUnder(run, task);
    const open = work.total - work.fresh + (isDue(false) ? work.retries.size : 0);
    const offer = offerFor(run, task, false, Math.min(open, room));
    const suspect = isDue(true) && offerFor(run, task, true, Math.min(work.retries.size, room));
    if (suspect) return offer ? [suspect, offer] : [suspect];
    return offer ? [offer] : NO_OFFERS;
  }
  const offers = new Map<string, Offer>();
  for (const { item, atMs, suspicion } of work.retries.values()) {
    const plan = tasks[item] ?? task;
    const key = JSON.stringify([plan.queue, plan.handler, !!suspicion]);
    const offer = atMs <= nowMs && offerFor(run, plan, !!suspicion, (offers.get(key)?.count ?? 0) + 1);
    if (offer) offers.set(key, offer);
  }
  return [...offers.values()];
}

/** A retry that is already due waits for a worker or a free slot, not for a time. */
function retryWakeMs(run: Run, work: Work, nowMs: number): number {
  if (work.retries.size === 0) return Infinity;
  // The tasks of a parallel step go to different workers, so one that is due says nothing of the next.
  const matches = stepOf(run).tasks && (({ atMs }: Retry): boolean => atMs > nowMs);
  const times = [false, true].map((suspect) => findRetry(work, suspect, matches)?.atMs ?? 0);
  return Math.min(...times.filter((atMs) => atMs > nowMs));
}

function wakeTimeOf(run: Run, nowMs: number): number | undefined {
  const [revoked] = run.attempts.expiries.size > 0 ? revokedLeases(run) : [];
  if (run.end) return revoked?.expiresAtMs;
  const { work } = run.progress;
  let soonest = Math.min(
    revoked?.expiresAtMs ?? Infinity,
    run.deadlineMs ?? Infinity,
    (work && firstOf(work.expiries)?.expiresAtMs) ?? Infinity,
  );
  if (!run.paused) {
    soonest = Math.min(
      soonest,
      run.yielded ? 0 : Infinity,
      run.progress.wakeAtMs ?? Infinity,
      run.progress.entered?.timeoutAtMs ?? Infinity,
      (run.progress.handlers && firstWaitAt(run.progress.handlers, PLACE.time)?.untilMs) ?? Infinity,
    );
    if (work) soonest = Math.min(soonest, retryWakeMs(run, work, nowMs));
  }
  if (run.memberships.size > 0) soonest = Math.min(soonest, membershipsWakeMs(run));
  return soonest === Infinity ? undefined : soonest;
}

export function needsLook(run: Run, wait: DependencyWait): boolean {
  const narrowed = wait.setbacks > wait.checkedSetbacks && waitsWithoutBound(run);
  return !wait.registered || narrowed || waitVerdict(run, wait) !== "open";
}

export function owesLook(run: Run): boolean {
  return !run.paused && waitsOf(run).some((wait) => needsLook(run, wait));
}

export function owed(run: Run, nowMs: number): Owed {
  const { progress, family, memberships, newsSequence } = run;
  const effects: Effect[] = [];
  if (owesChildren(progress) || family.births.size > 0) effects.push("children");
  if (family.cancels.length > 0 && progress.start?.created !== false && family.births.size === 0)
    effects.push("cancels");
  if (owesLook(run)) effects.push("look");
  if (memberships.size > 0 && memberships.valuesArray().some(({ answered }) => !answered))
    effects.push("statements");
  return { offers: offersOf(run, nowMs), wakeAtMs: wakeTimeOf(run, nowMs), effects, newsSequence };
}
