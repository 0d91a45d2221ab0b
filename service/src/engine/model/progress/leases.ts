import { changeLoad, charge, loadOf, type RevokedLease, setPast } from "../attempts.js";
import type { TaskPlan } from "../plan.js";
import { type Draft, stepOf, taskOf } from "../run.js";
import { keyOf, noteInterruption, noteTask } from "../undo.js";
import { setProgress } from "./progress.js";
import {
  findRetry,
  type Lease,
  NO_WORK,
  type Retry,
  retryKey,
  timeKey,
  timeoutOf,
  type Work,
} from "./work.js";

// The changes that events make to the leases and retries of a step.

export type WorkDraft = { -readonly [Field in keyof Work]: Work[Field] };

/** Gives the run a copy of its work, to change in place. */
export function editWork(run: Draft): WorkDraft {
  if (!run.progress.work) throw new Error(`run ${run.id} has a task's event outside a task`);
  const work = { ...run.progress.work };
  setProgress(run, { work });
  return work;
}

export function addLease(work: WorkDraft, lease: Lease): void {
  work.leases = work.leases.with(lease.item, lease, true);
  work.expiries = work.expiries.with(timeKey(lease.expiresAtMs, lease.item), lease, true);
}

export function removeLease(work: WorkDraft, item: number): Lease {
  const lease = work.leases.get(item);
  if (!lease) throw new Error(`item ${String(item)} has an event of a lease that it does not hold`);
  const last = work.leases.size === 1;
  work.leases = last ? NO_WORK.leases : work.leases.without(item);
  work.expiries = last ? NO_WORK.expiries : work.expiries.without(timeKey(lease.expiresAtMs, item));
  return lease;
}

export function planOf(run: Draft, item: number): TaskPlan {
  const plan = taskOf(run, item);
  if (!plan) throw new Error(`run ${run.id} has an event of a task that its step lacks`);
  return plan;
}

export function noteDeclared(work: WorkDraft, handler: string, declared: number): void {
  if ((work.declared.get(handler) ?? 0) !== declared)
    work.declared = work.declared.with(handler, declared, true);
}

/** Ends a lease with its worker's result, which has a cost of `total`. */
export function settleLease(
  run: Draft,
  work: WorkDraft,
  item: number,
  total: number,
  succeeded: boolean,
): Lease {
  const lease = removeLease(work, item);
  const { charged = 0, load } = lease;
  charge(run, loadOf(run, load).price, charged, total, succeeded || total > 0);
  changeLoad(run, load, -1, -charged);
  return lease;
}

/** Ends a lease without a result. With `revoked`, the attempt is still in flight. */
export function abandonLease(
  run: Draft,
  work: WorkDraft,
  item: number,
  revoked?: { endsByMs: number; timedOut?: true },
): Lease {
  const lease = removeLease(work, item);
  const { sequence, attempt, charged, load, leasedAtMs, unconfirmed } = lease;
  const { leaseMs } = planOf(run, item);
  // A timeout cuts a lease short, but the handler may go on for as long as it would have without one.
  const expiresAtMs = Math.max(lease.expiresAtMs, leasedAtMs + leaseMs);
  const kept: RevokedLease | undefined = revoked && {
    load,
    leaseMs,
    expiresAtMs,
    endsByMs: revoked.endsByMs,
  };
  const { stepIndex, visit } = run;
  const { price } = loadOf(run, load);
  const timedOut = revoked?.timedOut;
  setPast(run, sequence, {
    stepIndex,
    visit,
    item,
    attempt,
    price,
    charged,
    timedOut,
    unconfirmed,
    lease: kept,
  });
  if (!revoked) changeLoad(run, load, -1, -(charged ?? 0));
  return lease;
}

export function revokeLease(
  run: Draft,
  work: WorkDraft,
  lease: Lease,
  graceMs: number,
  timeMs: number,
): void {
  const plan = planOf(run, lease.item);
  const endsByMs = Math.min(timeMs + Math.max(graceMs, plan.leaseMs), timeoutOf(plan, lease) + plan.leaseMs);
  abandonLease(run, work, lease.item, { endsByMs });
}

/** The attempt may have done its work, though the run will not have its output. */
export function noteDoubt(run: Draft, item: number, interruptedAtMs?: number): void {
  if (!stepOf(run).undo) return;
  noteTask(run, item, undefined);
  if (interruptedAtMs) noteInterruption(run, keyOf({ visit: run.visit, piece: item }), interruptedAtMs);
}

export function addRetry(work: WorkDraft, retry: Retry): void {
  work.retries = work.retries.with(retryKey(retry), retry, true);
}

export function takeRetry(work: WorkDraft, item: number, suspect: boolean): Retry | undefined {
  const retry = findRetry(work, suspect, (each) => each.item === item);
  if (retry) work.retries = work.retries.without(retryKey(retry));
  return retry;
}

export function replaceLease(work: WorkDraft, lease: Lease): void {
  removeLease(work, lease.item);
  addLease(work, lease);
}

/** Takes the charge of an item's live attempt to `total`. */
export function chargeLease(run: Draft, item: number, total: number): void {
  const work = editWork(run);
  const lease = removeLease(work, item);
  const { charged = 0, load } = lease;
  charge(run, loadOf(run, load).price, charged, total, false);
  changeLoad(run, load, 0, total - charged);
  addLease(work, { ...lease, charged: total });
}

/** The item's live attempt has got further than the earlier ones, so it counts as the first. */
export function forgiveAttempts(run: Draft, item: number): void {
  const lease = run.progress.work?.leases.get(item);
  if (lease && lease.attempt - 1 > (lease.forgiven ?? 0))
    replaceLease(editWork(run), { ...lease, forgiven: lease.attempt - 1, losses: undefined });
}
