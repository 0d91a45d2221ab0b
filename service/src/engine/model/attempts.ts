import { type Tree, treeOf } from "../support/tree.js";
import { type Load, type Price, RESULTS_TO_TRUST, type Seen, seenAt } from "./cost.js";
import { countsTreeCost } from "./ledger-names.js";
import { timeKey } from "./progress/work.js";
import type { Draft, Run } from "./run.js";

// A handler does not stop when its lease ends. It goes on spending money and changing the world until it has noticed,
// so a run keeps an account of each attempt that it has stopped waiting for.

/** The lease of an attempt that is no longer wanted. It holds its reservation and its permits while it lasts. */
export interface RevokedLease {
  readonly load: number;
  readonly leaseMs: number;
  readonly expiresAtMs: number;
  /** No heartbeat extends it past this, so that a handler that hangs holds nothing for ever. */
  readonly endsByMs: number;
}

/** An attempt whose result, if it comes, is not applied. */
export interface PastAttempt {
  readonly stepIndex: number;
  readonly visit: number;
  readonly item: number;
  readonly attempt: number;
  readonly price: Price;
  /** What it has been charged, if anything was reported or it has succeeded. */
  readonly charged: number | undefined;
  /** Unset until its result comes. One that came in time is remembered only once a cost has followed it. */
  readonly result?: "late" | "applied";
  readonly timedOut?: true;
  /** It was never allowed to begin, so it has left nothing to undo. */
  readonly unconfirmed?: true | undefined;
  readonly lease?: RevokedLease | undefined;
}

export interface Attempts {
  readonly loads: readonly Load[];
  /** By the key of a price. */
  readonly seen: Tree<string, Seen>;
  /** By the sequence of their taskLeased events. */
  readonly past: Tree<number, PastAttempt>;
  /** The sequences of those with a revoked lease, by the `timeKey` of its expiry. */
  readonly expiries: Tree<string, number>;
  /** Of the steps that their handlers are in, by the `stepId` of the lease's sequence and the step's key. */
  readonly reservations: Tree<string, { readonly load: number; readonly cost: number }>;
}

export const NO_ATTEMPTS: Attempts = {
  loads: [],
  seen: treeOf(),
  past: treeOf(),
  expiries: treeOf(),
  reservations: treeOf(),
};

export function loadOf(run: Run, id: number): Load {
  const load = run.attempts.loads.find((each) => each.id === id);
  if (!load) throw new Error(`run ${run.id} has an attempt in flight that it does not count`);
  return load;
}

/** Counts one more attempt in flight, and returns the id of its load. */
export function joinLoad(run: Draft, kind: Pick<Load, "price" | "ledgers" | "undoable">): number {
  const { loads } = run.attempts;
  const same = loads.find(
    ({ price, ledgers, undoable }) =>
      price.key === kind.price.key && undoable === kind.undoable && ledgers.join() === kind.ledgers.join(),
  );
  const id = same?.id ?? (loads.at(-1)?.id ?? 0) + 1;
  if (same) changeLoad(run, id, 1, 0);
  else run.attempts = { ...run.attempts, loads: [...loads, { id, ...kind, tasks: 1, charged: 0 }] };
  return id;
}

/** Adds to a load's tasks and charges. It goes with its last task. */
export function changeLoad(run: Draft, id: number, tasks: number, charged: number): void {
  const loads: Load[] = [];
  for (const load of run.attempts.loads) {
    if (load.id !== id) loads.push(load);
    else if (load.tasks + tasks > 0)
      loads.push({ ...load, tasks: load.tasks + tasks, charged: load.charged + charged });
  }
  run.attempts = { ...run.attempts, loads };
}

/** Takes an attempt's charge from `before` to `total`, and learns from it. A `result` shows that no more is to come. */
export function charge(run: Draft, price: Price, before: number, total: number, result: boolean): void {
  run.usage = { ...run.usage, costUnits: run.usage.costUnits + total - before };
  if (price.stepwise) return;
  const { most, results } = seenAt(run, price);
  const isLimited = run.budget.maxCostUnits !== undefined || countsTreeCost(run);
  const counts = result && isLimited && !price.trusted && results < RESULTS_TO_TRUST;
  if (!counts && total <= Math.max(most, price.cost)) return;
  const seen = { most: Math.max(most, total), results: results + Number(counts) };
  run.attempts = { ...run.attempts, seen: run.attempts.seen.with(price.key, seen, true) };
}

export function endReservation(run: Draft, id: string): void {
  const reservation = run.attempts.reservations.get(id);
  if (!reservation) return;
  changeLoad(run, reservation.load, -1, 0);
  run.attempts = { ...run.attempts, reservations: run.attempts.reservations.without(id) };
}

/** Records or replaces a past attempt. One that loses its revoked lease leaves its load. */
export function setPast(run: Draft, sequence: number, attempt: PastAttempt): void {
  let { expiries } = run.attempts;
  const { lease: earlier, charged: before = 0 } = run.attempts.past.get(sequence) ?? {};
  const { lease, charged = 0 } = attempt;
  if (earlier) {
    expiries = expiries.without(timeKey(earlier.expiresAtMs, sequence));
    changeLoad(run, earlier.load, lease ? 0 : -1, lease ? charged - before : -before);
  }
  if (lease) expiries = expiries.with(timeKey(lease.expiresAtMs, sequence), sequence, true);
  run.attempts = { ...run.attempts, past: run.attempts.past.with(sequence, attempt, true), expiries };
}

export function pastAttempt(run: Run, item: number, sequence: number): PastAttempt | undefined {
  const past = run.attempts.past.get(sequence);
  return past?.item === item ? past : undefined;
}

/** The revoked leases, the first to expire first. */
export function* revokedLeases(run: Run): Generator<RevokedLease & { item: number; sequence: number }> {
  for (const sequence of run.attempts.expiries.values()) {
    const { lease, item = 0 } = run.attempts.past.get(sequence) ?? {};
    if (lease) yield { ...lease, item, sequence };
  }
}

/** How many attempts in flight may yet do something that must be undone. */
export function undoableInFlight(run: Run): number {
  return run.attempts.loads.reduce((sum, { undoable, tasks }) => sum + (undoable ? tasks : 0), 0);
}

export interface LeaseRef {
  readonly item: number;
  readonly sequence: number;
}

export type Result =
  | { readonly kind: "output"; readonly json: string }
  | { readonly kind: "error"; readonly message: string; readonly stack: string; readonly permanent: boolean }
  | { readonly kind: "release"; readonly afterMs: number };
