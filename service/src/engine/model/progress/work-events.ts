import { firstOf, treeOf } from "../../support/tree.js";
import type { Appliers } from "../applier.js";
import { joinLoad } from "../attempts.js";
import { priceOf, stepwisePrice } from "../cost.js";
import { sharedLedgers } from "../ledger-names.js";
import { type Draft, type Failure, stepOf } from "../run.js";
import type { Suspicion } from "../suspects.js";
import { forgetPiece, noteTask } from "../undo.js";
import { beginAttempt, forgetTask, suspend } from "./handler-events.js";
import {
  abandonLease,
  addLease,
  addRetry,
  chargeLease,
  editWork,
  noteDeclared,
  noteDoubt,
  planOf,
  removeLease,
  revokeLease,
  settleLease,
  takeRetry,
  WorkDraft,
} from "./leases.js";
import { setProgress } from "./progress.js";
import { type HeldOutput, NO_WORK, resultEntry, timeKey, timeoutOf } from "./work.js";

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
      /** Its steps are charged in place of `cost`. */
      stepwise?: true;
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
      /** Its handler waits. It is offered again when a wait ends, and not at `retryAtMs`. */
      suspended?: true;
      /** It gave up its lease in order to wait, but a wait has ended meanwhile. */
      resumed?: true;
    }
  | { type: "workOpened"; note: true; total: number; unordered?: true }
  | { type: "leaseExtended"; note: true; item: number; untilMs: number }
  | { type: "leaseDeferred"; note: true; cost: number; item?: number }
  | { type: "leasesRevoked"; note: true; graceMs: number }
  | { type: "startConfirmed"; note: true; item: number }
  | { type: "lateOutputTaken"; note: true }
  | { type: "outputKept"; note: true; discarded?: true }
  | { type: "outputDropped"; note: true; undoable?: true };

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
    const work = editWork(run);
    for (; work.fresh < total; work.fresh++) addRetry(work, { item: work.fresh, attempt: 1, atMs: 0 });
  },

  taskLeased(run, event, timeMs): void {
    const { item, attempt, cost, declared = 0, untilMs, suspect = false, peers, unconfirmed } = event;
    const work = editWork(run);
    const retry = item === work.fresh ? undefined : takeRetry(work, item, suspect);
    if (item === work.fresh) work.fresh++;
    const plan = planOf(run, item);
    noteDeclared(work, plan.handler, declared);
    const price = priceOf(plan, declared, cost);
    beginAttempt(run, item);
    const load = joinLoad(run, {
      price: event.stepwise ? stepwisePrice(price) : price,
      ledgers: sharedLedgers(run, plan),
      undoable: stepOf(run).undo !== undefined,
    });
    addLease(work, {
      item,
      attempt,
      losses: retry?.losses,
      forgiven: retry?.forgiven,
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
    const work = editWork(run);
    const plan = planOf(run, item);
    const expiresAtMs = Math.min(leasedAtMs + plan.leaseMs, timeoutOf(plan, { leasedAtMs }));
    addLease(work, { ...removeLease(work, item), unconfirmed: undefined, leasedAtMs, expiresAtMs });
  },

  leaseExtended(run, { item, untilMs }): void {
    const work = editWork(run);
    addLease(work, { ...removeLease(work, item), expiresAtMs: untilMs });
  },

  leaseDeferred(run, { cost, item = 0 }): void {
    noteDeclared(editWork(run), planOf(run, item).handler, cost);
  },

  leasesRevoked(run, { graceMs }, timeMs): void {
    const work = editWork(run);
    for (const lease of work.leases.valuesArray()) {
      const { item, attempt } = lease;
      revokeLease(run, work, lease, graceMs, timeMs);
      addRetry(work, { item, attempt, atMs: 0 });
      if (!lease.unconfirmed) noteDoubt(run, item);
    }
  },

  costReported: (run, { item, cost }) => chargeLease(run, item, cost),
  taskCompleted(run, { item, output, cost, flaw }): void {
    const work = editWork(run);
    settleLease(run, work, item, cost, true);
    work.held = { item, output, flaw };
    forgetPiece(run, item);
  },

  taskFailed(run, event, timeMs): void {
    const { item, attempt, message, cost, retryAtMs, lost, timedOut, interrupted, doubtful, suspicion } =
      event;
    const work = editWork(run);
    const { losses: earlier = 0, forgiven } = work.leases.get(item) ?? {};
    const losses = earlier + (suspicion ? 1 : 0) || undefined;
    if (!lost) settleLease(run, work, item, cost, false);
    else
      abandonLease(run, work, item, timedOut && { timedOut, endsByMs: timeMs + planOf(run, item).leaseMs });
    if (interrupted ?? doubtful) noteDoubt(run, item, interrupted && !lost ? timeMs : undefined);
    work.lastError = message;
    work.firstFailureMs ??= timeMs;
    if (retryAtMs !== undefined) {
      addRetry(work, { item, attempt: attempt + 1, losses, forgiven, suspicion, atMs: retryAtMs });
      return;
    }
    const entry = JSON.stringify({ index: item, error: message });
    work.entryBytes += listedBytes(entry, work.failures.size);
    work.failures = work.failures.with(item, entry, true);
  },

  taskReleased(run, { item, cost, retryAtMs, interrupted, graceMs, lost, suspended, resumed }, timeMs): void {
    const work = editWork(run);
    const running = graceMs !== undefined && work.leases.get(item);
    if (running) revokeLease(run, work, running, graceMs, timeMs);
    const {
      attempt,
      losses,
      forgiven,
      suspicion,
      releases = 0,
    } = running || (lost ? abandonLease(run, work, item) : settleLease(run, work, item, cost, false));
    if (suspended) suspend(run, { item, attempt, losses, forgiven });
    else if (resumed) addRetry(work, { item, attempt, losses, forgiven, atMs: 0 });
    else
      addRetry(work, { item, attempt, losses, forgiven, suspicion, releases: releases + 1, atMs: retryAtMs });
    if (running || interrupted) noteDoubt(run, item, running ? undefined : timeMs);
  },

  lateOutputTaken(run): void {
    const work = editWork(run);
    const [item = 0, output = ""] = [work.late.minKey(), firstOf(work.late)];
    work.late = work.late.without(item);
    work.lateBytes -= Buffer.byteLength(output);
    work.held = { item, output };
    forgetPiece(run, item);
  },

  outputKept(run, { discarded }): void {
    const work = editWork(run);
    const { item, output } = takeHeld(work);
    work.succeeded++;
    forgetTask(run, item);
    if (discarded) return;
    const entry = resultEntry(item, output);
    work.entryBytes += listedBytes(entry, work.results.size);
    work.results = work.results.with(item, entry, true);
    if (work.winner === undefined) work.entryBytes += Buffer.byteLength(entry) - "null".length;
    work.winner ??= entry;
  },

  outputDropped(run, { undoable }): void {
    const work = editWork(run);
    const { item, output } = takeHeld(work);
    addRetry(work, { item, attempt: 1, atMs: 0 });
    if (undoable) noteTask(run, item, output);
  },
};

/** Format 1 has no leasesRevoked event: the leases that a run still held as it stopped were simply lost. */
export function dropLeases(run: Draft): void {
  if (!run.progress.work || run.progress.work.leases.size === 0) return;
  const work = editWork(run);
  for (const { item, attempt } of work.leases.valuesArray()) {
    abandonLease(run, work, item);
    addRetry(work, { item, attempt, atMs: 0 });
  }
}

/** The item need not run again when the run is retried. */
export function keepLateOutput(run: Draft, item: number, output: string): void {
  const work = editWork(run);
  work.retries = work.retries.without(timeKey(0, item));
  work.late = work.late.with(item, output, true);
  work.lateBytes += Buffer.byteLength(output);
}

/** Gives every unfinished item its attempts afresh, and the failed ones too unless they are kept. */
export function reviveWork(run: Draft, keepsFailures: boolean): void {
  if (!run.progress.work) return;
  const work = editWork(run);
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
