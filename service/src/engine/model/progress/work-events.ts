import { firstOf, treeOf } from "../../support/tree.js";
import type { Appliers } from "../applier.js";
import { changeLoad, charge, joinLoad, loadOf, type RevokedLease, setPast } from "../attempts.js";
import { priceOf } from "../cost.js";
import { sharedLedgers } from "../ledger-names.js";
import type { TaskPlan } from "../plan.js";
import { type Draft, type Failure, stepOf, taskOf } from "../run.js";
import type { Suspicion } from "../suspects.js";
import { forgetPiece, keyOf, noteInterruption, noteTask } from "../undo.js";
import { setProgress } from "./progress.js";
import {
  findRetry,
  type HeldOutput,
  type Lease,
  NO_WORK,
  resultEntry,
  type Retry,
  retryKey,
  timeKey,
  timeoutOf,
  type Work,
} from "./work.js";

export type WorkEvent =
  | {
      type: "taskLeased";
      suspect?: true;
      peers?: number;
      unconfirmed?: true;
      item: number;
      attempt: number;
      worker: string;
      /** What a success is charged unless it reports a cost. */
      cost: number;
      /** What the worker declared, if it did. */
      declared?: number;
      /** Set where the handler has been seen to cost more. */
      reserved?: number;
      untilMs: number;
    }
  // In this event and the next three, `cost` is all that the attempt has been charged, earlier events included.
  | { type: "costReported"; item: number; attempt: number; cost: number }
  | { type: "taskCompleted"; item: number; attempt: number; output: string; cost: number; flaw?: Failure }
  | {
      type: "taskFailed";
      item: number;
      attempt: number;
      message: string;
      cost: number;
      stack?: string;
      retryAtMs?: number;
      /** No result came. */
      lost?: true;
      timedOut?: true;
      /** The handler was stopped part-way. */
      interrupted?: true;
      /** Its error does not say that the work had no effect. */
      doubtful?: true;
      /** It was lost with its worker, and is tried again as a suspect. */
      suspicion?: Suspicion;
    }
  | {
      type: "taskReleased";
      item: number;
      cost: number;
      retryAtMs: number;
      interrupted?: true;
      /** Set if the handler is still running: how long heartbeats may keep its lease. */
      graceMs?: number;
      /** Its lease ran out before it had begun. */
      lost?: true;
    }
  | { type: "workOpened"; note: true; total: number; unordered?: true }
  | { type: "leaseExtended"; note: true; item: number; untilMs: number }
  | { type: "leaseDeferred"; note: true; cost: number; item?: number }
  | { type: "leasesRevoked"; note: true; graceMs: number }
  | { type: "startConfirmed"; note: true; item: number }
  | { type: "lateOutputTaken"; note: true }
  | { type: "outputKept"; note: true; discarded?: true }
  | { type: "outputDropped"; note: true; undoable?: true };

type WorkDraft = { -readonly [Field in keyof Work]: Work[Field] };

/** Gives the run a copy of its work, to change in place. */
function edit(run: Draft): WorkDraft {
  if (!run.progress.work) throw new Error(`run ${run.id} has a task's event outside a task`);
  const work = { ...run.progress.work };
  setProgress(run, { work });
  return work;
}

function addLease(work: WorkDraft, lease: Lease): void {
  work.leases = work.leases.with(lease.item, lease, true);
  work.expiries = work.expiries.with(timeKey(lease.expiresAtMs, lease.item), lease, true);
}

function removeLease(work: WorkDraft, item: number): Lease {
  const lease = work.leases.get(item);
  if (!lease) throw new Error(`item ${String(item)} has an event of a lease that it does not hold`);
  const last = work.leases.size === 1;
  work.leases = last ? NO_WORK.leases : work.leases.without(item);
  work.expiries = last ? NO_WORK.expiries : work.expiries.without(timeKey(lease.expiresAtMs, item));
  return lease;
}

function planOf(run: Draft, item: number): TaskPlan {
  const plan = taskOf(run, item);
  if (!plan) throw new Error(`run ${run.id} has an event of a task that its step lacks`);
  return plan;
}

function noteDeclared(work: WorkDraft, handler: string, declared: number): void {
  if ((work.declared.get(handler) ?? 0) !== declared)
    work.declared = work.declared.with(handler, declared, true);
}

/** Ends a lease with its worker's result, which has a cost of `total`. */
function settleLease(run: Draft, work: WorkDraft, item: number, total: number, succeeded: boolean): Lease {
  const lease = removeLease(work, item);
  const { charged = 0, load } = lease;
  charge(run, loadOf(run, load).price, charged, total, succeeded || total > 0);
  changeLoad(run, load, -1, -charged);
  return lease;
}

/** Ends a lease without a result. With `revoked`, the attempt is still in flight. */
function abandonLease(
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

function revokeLease(run: Draft, work: WorkDraft, lease: Lease, graceMs: number, timeMs: number): void {
  const plan = planOf(run, lease.item);
  const endsByMs = Math.min(timeMs + Math.max(graceMs, plan.leaseMs), timeoutOf(plan, lease) + plan.leaseMs);
  abandonLease(run, work, lease.item, { endsByMs });
}

/** The attempt may have done its work, though the run will not have its output. */
function noteDoubt(run: Draft, item: number, interruptedAtMs?: number): void {
  if (!stepOf(run).undo) return;
  noteTask(run, item, undefined);
  if (interruptedAtMs) noteInterruption(run, keyOf({ visit: run.visit, piece: item }), interruptedAtMs);
}

function addRetry(work: WorkDraft, retry: Retry): void {
  work.retries = work.retries.with(retryKey(retry), retry, true);
}

function takeRetry(work: WorkDraft, item: number, suspect: boolean): Retry | undefined {
  const retry = findRetry(work, suspect, (each) => each.item === item);
  if (retry) work.retries = work.retries.without(retryKey(retry));
  return retry;
}

function takeHeld(work: WorkDraft): HeldOutput {
  const { held } = work;
  if (!held) throw new Error("an event names an output that the run does not hold");
  work.held = undefined;
  return held;
}

/** What an entry adds to a list that already has `others`. */
function listedBytes(entry: string, others: number): number {
  return Buffer.byteLength(entry) + (others > 0 ? 1 : 0);
}

export const workAppliers: Appliers<WorkEvent> = {
  workOpened(run, { total, unordered }): void {
    setProgress(run, { work: { ...NO_WORK, total } });
    if (!unordered) return;
    // Items that go to different workers are leased in any order, as retries may be.
    const work = edit(run);
    for (; work.fresh < total; work.fresh++) addRetry(work, { item: work.fresh, attempt: 1, atMs: 0 });
  },

  taskLeased(run, event, timeMs): void {
    const { item, attempt, cost, declared = 0, untilMs, suspect = false, peers, unconfirmed } = event;
    const work = edit(run);
    const retry = item === work.fresh ? undefined : takeRetry(work, item, suspect);
    if (item === work.fresh) work.fresh++;
    const plan = planOf(run, item);
    noteDeclared(work, plan.handler, declared);
    const load = joinLoad(run, {
      price: priceOf(plan, declared, cost),
      ledgers: sharedLedgers(run, plan),
      undoable: stepOf(run).undo !== undefined,
    });
    addLease(work, {
      item,
      attempt,
      losses: retry?.losses,
      suspicion: retry?.suspicion,
      releases: retry?.releases,
      peers,
      unconfirmed,
      sequence: run.sequence,
      load,
      expiresAtMs: untilMs,
      leasedAtMs: timeMs,
    });
  },

  startConfirmed(run, { item }, leasedAtMs): void {
    const work = edit(run);
    const plan = planOf(run, item);
    const expiresAtMs = Math.min(leasedAtMs + plan.leaseMs, timeoutOf(plan, { leasedAtMs }));
    addLease(work, { ...removeLease(work, item), unconfirmed: undefined, leasedAtMs, expiresAtMs });
  },

  leaseExtended(run, { item, untilMs }): void {
    const work = edit(run);
    addLease(work, { ...removeLease(work, item), expiresAtMs: untilMs });
  },

  leaseDeferred(run, { cost, item = 0 }): void {
    noteDeclared(edit(run), planOf(run, item).handler, cost);
  },

  leasesRevoked(run, { graceMs }, timeMs): void {
    const work = edit(run);
    for (const lease of work.leases.valuesArray()) {
      const { item, attempt } = lease;
      revokeLease(run, work, lease, graceMs, timeMs);
      addRetry(work, { item, attempt, atMs: 0 });
      if (!lease.unconfirmed) noteDoubt(run, item);
    }
  },

  costReported(run, { item, cost }): void {
    const work = edit(run);
    const lease = removeLease(work, item);
    const { charged = 0, load } = lease;
    charge(run, loadOf(run, load).price, charged, cost, false);
    changeLoad(run, load, 0, cost - charged);
    addLease(work, { ...lease, charged: cost });
  },

  taskCompleted(run, { item, output, cost, flaw }): void {
    const work = edit(run);
    settleLease(run, work, item, cost, true);
    work.held = { item, output, flaw };
    forgetPiece(run, item);
  },

  taskFailed(run, event, timeMs): void {
    const { item, attempt, message, cost, retryAtMs, lost, timedOut, interrupted, doubtful, suspicion } =
      event;
    const work = edit(run);
    const losses = (work.leases.get(item)?.losses ?? 0) + (suspicion ? 1 : 0) || undefined;
    if (!lost) settleLease(run, work, item, cost, false);
    else
      abandonLease(run, work, item, timedOut && { timedOut, endsByMs: timeMs + planOf(run, item).leaseMs });
    if (interrupted ?? doubtful) noteDoubt(run, item, interrupted && !lost ? timeMs : undefined);
    work.lastError = message;
    work.firstFailureMs ??= timeMs;
    if (retryAtMs !== undefined) {
      addRetry(work, { item, attempt: attempt + 1, losses, suspicion, atMs: retryAtMs });
      return;
    }
    const entry = JSON.stringify({ index: item, error: message });
    work.entryBytes += listedBytes(entry, work.failures.size);
    work.failures = work.failures.with(item, entry, true);
  },

  taskReleased(run, { item, cost, retryAtMs, interrupted, graceMs, lost }, timeMs): void {
    const work = edit(run);
    const running = graceMs !== undefined && work.leases.get(item);
    if (running) revokeLease(run, work, running, graceMs, timeMs);
    const {
      attempt,
      losses,
      suspicion,
      releases = 0,
    } = running || (lost ? abandonLease(run, work, item) : settleLease(run, work, item, cost, false));
    addRetry(work, { item, attempt, losses, suspicion, releases: releases + 1, atMs: retryAtMs });
    if (running || interrupted) noteDoubt(run, item, running ? undefined : timeMs);
  },

  lateOutputTaken(run): void {
    const work = edit(run);
    const [item = 0, output = ""] = [work.late.minKey(), firstOf(work.late)];
    work.late = work.late.without(item);
    work.lateBytes -= Buffer.byteLength(output);
    work.held = { item, output };
    forgetPiece(run, item);
  },

  outputKept(run, { discarded }): void {
    const work = edit(run);
    const { item, output } = takeHeld(work);
    work.succeeded++;
    if (discarded) return;
    const entry = resultEntry(item, output);
    work.entryBytes += listedBytes(entry, work.results.size);
    work.results = work.results.with(item, entry, true);
    if (work.winner === undefined) work.entryBytes += Buffer.byteLength(entry) - "null".length;
    work.winner ??= entry;
  },

  outputDropped(run, { undoable }): void {
    const work = edit(run);
    const { item, output } = takeHeld(work);
    addRetry(work, { item, attempt: 1, atMs: 0 });
    if (undoable) noteTask(run, item, output);
  },
};

/** Format 1 has no leasesRevoked event: the leases that a run still held as it stopped were simply lost. */
export function dropLeases(run: Draft): void {
  if (!run.progress.work || run.progress.work.leases.size === 0) return;
  const work = edit(run);
  for (const { item, attempt } of work.leases.valuesArray()) {
    abandonLease(run, work, item);
    addRetry(work, { item, attempt, atMs: 0 });
  }
}

/** The item need not run again when the run is retried. */
export function keepLateOutput(run: Draft, item: number, output: string): void {
  const work = edit(run);
  work.retries = work.retries.without(timeKey(0, item));
  work.late = work.late.with(item, output, true);
  work.lateBytes += Buffer.byteLength(output);
}

/** Gives every unfinished item its attempts afresh, and the failed ones too unless they are kept. */
export function reviveWork(run: Draft, keepsFailures: boolean): void {
  if (!run.progress.work) return;
  const work = edit(run);
  const items = work.retries.valuesArray().map(({ item }) => item);
  if (!keepsFailures) {
    work.failures.toArray().forEach(([item, entry], others) => {
      work.entryBytes -= listedBytes(entry, others);
      items.push(item);
    });
    work.failures = NO_WORK.failures;
  }
  work.retries = treeOf(items.map((item) => [timeKey(0, item), { item, attempt: 1, atMs: 0 }]));
  if (work.held) work.held = { ...work.held, refused: true };
}
