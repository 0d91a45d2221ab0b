import type { Appliers } from "./applier.js";
import type { BudgetLimits } from "./budget.js";
import type { Price, Seen } from "./cost.js";
import type { Failure } from "./run.js";

// A limit that spans runs is kept by a ledger, which has a journal as a run does. A run files a
// statement of all that it has spent, holds and wants, and the ledger answers each one. Both sides owe their
// message until the other has committed it, so no crash loses a permit, and neither has to poll.

export interface Amount {
  readonly tasks: number;
  readonly cost: number;
  readonly runs: number;
}

export const NOTHING: Amount = { tasks: 0, cost: 0, runs: 0 };

export interface Permits {
  readonly each: Amount;
  readonly count: number;
  /** Of the tasks that they are for, in a tree. */
  readonly price?: Price | undefined;
  /** A handler asks for them, and so a refusal fails its step and not the run. */
  readonly forHandler?: true | undefined;
}

/** The tasks of one price among what is held. A tree values them anew when any member has seen them cost more. */
export interface Priced {
  readonly key: string;
  readonly tasks: number;
  readonly cost: number;
}

/** Sorted by key, and undefined if empty, so that equal sums are equal as JSON. */
export function plusPriced(
  a: readonly Priced[] = [],
  b: readonly Priced[] = [],
  times = 1,
): Priced[] | undefined {
  const sums = new Map(a.map((priced) => [priced.key, priced]));
  for (const { key, tasks, cost } of b) {
    const sum = sums.get(key) ?? { tasks: 0, cost: 0 };
    sums.set(key, { key, tasks: sum.tasks + times * tasks, cost: sum.cost + times * cost });
  }
  const left = [...sums.values()].filter(({ tasks }) => tasks > 0);
  return left.length > 0 ? left.sort((x, y) => (x.key < y.key ? -1 : 1)) : undefined;
}

export function plus(a: Amount, b: Amount, times = 1): Amount {
  return { tasks: a.tasks + times * b.tasks, cost: a.cost + times * b.cost, runs: a.runs + times * b.runs };
}

export function isNothing({ tasks, cost, runs }: Amount): boolean {
  return tasks === 0 && cost === 0 && runs === 0;
}

/** Replaces all that the run said before. */
export interface Statement {
  readonly member: string;
  readonly serial: number;
  /** Orders the runs that wait: by priority, then by age. */
  readonly rank: string;
  readonly spent: Amount;
  /** What the run's previous statement said that it had spent, for a ledger that has forgotten the run since. */
  readonly spentBefore?: Amount | undefined;
  /** By attempts in flight, and by permits not yet used. */
  readonly held: Amount;
  readonly priced?: readonly Priced[] | undefined;
  /** Any number of them, from one up, is a grant. */
  readonly want?: Permits | undefined;
  /** In a tree: the runs whose limits cover this one, root first, and its own limits. */
  readonly accounts?: readonly string[];
  readonly limits?: BudgetLimits;
  /** In a tree: what the run has seen tasks cost, by the key of their price. */
  readonly seen?: readonly (readonly [string, Seen])[] | undefined;
}

/** The statement with this many of these permits added to what it holds. */
export function holding(statement: Statement, { each, price }: Permits, count: number): Statement {
  const more = price && [{ key: price.key, tasks: 1, cost: each.cost }];
  return {
    ...statement,
    held: plus(statement.held, each, count),
    priced: plusPriced(statement.priced, more, count),
  };
}

/** Free tasks hold no cost, but they count among those that a tree has in flight. */
export function holdsNothing({ held, priced }: Statement): boolean {
  return isNothing(held) && !priced;
}

/** With neither a grant nor a refusal, it says that the statement is filed and any want must wait. */
export interface LedgerAnswer {
  readonly serial: number;
  /** Counts the statements that the ledger has filed, as it may file one again that it had forgotten. */
  readonly filing: number;
  readonly granted?: number;
  readonly refusal?: Failure;
  /** With either, in a tree with a cost limit: what its members had yet to spend. */
  readonly costLeft?: number | undefined;
  /** What the statement added to the run's spending has left the tree over its limit. */
  readonly breach?: Failure | undefined;
}

/** A shared limit. */
export interface Caps {
  readonly tasks?: number;
  readonly cost?: number;
  readonly tasksPerSecond?: number;
}

/** A run takes its permits in this order, and so cannot deadlock with another. */
const KINDS = ["tree", "group", "queue"] as const;

export interface Scope {
  readonly kind: (typeof KINDS)[number];
  readonly name: string;
  /** Of a group that applies to each value of a state key apart. */
  readonly value: string;
}

/** Names sort in the order of their kinds. */
export function ledgerName({ kind, name, value }: Scope): string {
  return JSON.stringify([KINDS.indexOf(kind), name, value]);
}

export function scopeOf(ledger: string): Scope {
  const [kind, name, value] = JSON.parse(ledger) as [0 | 1 | 2, string, string];
  return { kind: KINDS[kind], name, value };
}

export function describeLedger(ledger: string): string {
  const { kind, name, value } = scopeOf(ledger);
  return kind === "tree"
    ? "the tree's budget"
    : `${kind} ${JSON.stringify(value ? `${name}/${value}` : name)}`;
}

/** A run's side of its dealings with one ledger. */
export interface Membership {
  /** The visit that the next five belong to. */
  readonly visit: number;
  readonly want?: Permits | undefined;
  readonly spare?: (Permits & { readonly untilMs: number }) | undefined;
  readonly refusal?: Failure | undefined;
  /** What a handler was refused. */
  readonly refused?: Permits | undefined;
  /** How often the run has given permits back because another ledger kept it waiting. */
  readonly yields?: number | undefined;
  /** What the ledger has of this run, or will once it has answered. No other statement is made till then. */
  readonly stated?: Statement;
  readonly answered?: boolean;
  /** What the run could spend in all if no other of its tree spent more, as of the last grant or refusal. */
  readonly costLimit?: number | undefined;
}

/** Its stored names are those of the first format. */
export interface MembershipEvent {
  type: "claimChanged";
  note: true;
  ledger: string;
  claim?: Membership;
}

export const membershipAppliers: Appliers<MembershipEvent> = {
  claimChanged(run, { ledger, claim: membership }) {
    const { memberships } = run;
    run.memberships = membership ? memberships.with(ledger, membership, true) : memberships.without(ledger);
    run.serial = Math.max(run.serial, membership?.stated?.serial ?? 0);
  },
};
