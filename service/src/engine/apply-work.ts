import type { Appliers } from "./apply.js";
import type { Draft } from "./run.js";
import { treeOf } from "./tree.js";
import {
  findRetry,
  type HeldOutput,
  type Lease,
  NO_WORK,
  resultEntry,
  type Retry,
  timeKey,
  type Work,
} from "./work.js";

type WorkDraft = { -readonly [Field in keyof Work]: Work[Field] };

/** Gives the run a copy of its work, to change in place. */
function edit(run: Draft): WorkDraft {
  if (!run.work) throw new Error(`run ${run.id} has a task's event outside a task`);
  return (run.work = { ...run.work });
}

function addLease(work: WorkDraft, lease: Lease): void {
  work.leases = work.leases.with(lease.item, lease, true);
  work.expiries = work.expiries.with(timeKey(lease.expiresAtMs, lease.item), lease, true);
  work.reservedCost += lease.cost;
}

function removeLease(work: WorkDraft, item: number): Lease {
  const lease = work.leases.get(item);
  if (!lease) throw new Error(`item ${String(item)} has an event of a lease that it does not hold`);
  const last = work.leases.size === 1;
  work.leases = last ? NO_WORK.leases : work.leases.without(item);
  work.expiries = last ? NO_WORK.expiries : work.expiries.without(timeKey(lease.expiresAtMs, item));
  work.reservedCost -= lease.cost;
  return lease;
}

function addRetry(work: WorkDraft, retry: Retry): void {
  work.retries = work.retries.with(timeKey(retry.atMs, retry.item), retry, true);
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

export const workAppliers = {
  workOpened(run, { total, unordered }): void {
    run.work = { ...NO_WORK, total };
    if (!unordered) return;
    // Items that go to different workers are leased in any order, as retries may be.
    const work = edit(run);
    for (; work.fresh < total; work.fresh++) addRetry(work, { item: work.fresh, attempt: 1, atMs: 0 });
  },

  taskLeased(run, { item, attempt, cost, untilMs }, timeMs): void {
    const work = edit(run);
    if (item === work.fresh) work.fresh++;
    else
      work.retries = work.retries.without(
        timeKey(findRetry(work, (retry) => retry.item === item)?.atMs ?? 0, item),
      );
    work.lastCost = cost;
    addLease(work, { item, attempt, sequence: run.sequence, cost, expiresAtMs: untilMs, leasedAtMs: timeMs });
  },

  leaseExtended(run, { item, untilMs }): void {
    const work = edit(run);
    addLease(work, { ...removeLease(work, item), expiresAtMs: untilMs });
  },

  leaseDeferred(run, { cost }): void {
    edit(run).lastCost = cost;
  },

  taskCompleted(run, { item, output, cost, flaw }): void {
    const work = edit(run);
    removeLease(work, item);
    work.held = { item, output, flaw };
    run.costUnits += cost;
  },

  taskFailed(run, { item, attempt, message, cost, retryAtMs, lost }): void {
    const work = edit(run);
    const { sequence } = removeLease(work, item);
    if (lost) run.lostLeases = run.lostLeases.with(sequence, true, true);
    run.costUnits += cost;
    work.lastError = message;
    if (retryAtMs !== undefined) {
      addRetry(work, { item, attempt: attempt + 1, atMs: retryAtMs });
      return;
    }
    const entry = JSON.stringify({ index: item, error: message });
    work.entryBytes += listedBytes(entry, work.failures.size);
    work.failures = work.failures.with(item, entry, true);
  },

  taskReleased(run, { item, cost, retryAtMs }): void {
    const work = edit(run);
    addRetry(work, { item, attempt: removeLease(work, item).attempt, atMs: retryAtMs });
    run.costUnits += cost;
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

  outputDropped(run): void {
    const work = edit(run);
    addRetry(work, { item: takeHeld(work).item, attempt: 1, atMs: 0 });
  },
} satisfies Partial<Appliers>;

/** Ends every lease without a result. The items stay to be done, should the run be retried. */
export function revokeLeases(run: Draft): void {
  if (!run.work || run.work.leases.size === 0) return;
  const work = edit(run);
  for (const { item, attempt, sequence } of work.leases.valuesArray()) {
    run.lostLeases = run.lostLeases.with(sequence, true, true);
    removeLease(work, item);
    addRetry(work, { item, attempt, atMs: 0 });
  }
}

/** Gives every unfinished item its attempts afresh, and the failed ones too unless they are kept. */
export function reviveWork(run: Draft, keepsFailures: boolean): void {
  if (!run.work) return;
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
