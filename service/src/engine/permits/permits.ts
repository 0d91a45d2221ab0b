import type { Limits } from "../limits.js";
import type { Failure } from "../run.js";

// A limit that spans runs is kept by a ledger: a hidden run, with a journal like any other. A run files a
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
  /** By tasks in flight, and by permits not yet used. */
  readonly held: Amount;
  /** Any number of them, from one up, is a grant. */
  readonly want?: Permits | undefined;
  /** In a tree: the runs whose limits cover this one, root first, and its own limits. */
  readonly accounts?: readonly string[];
  readonly limits?: Limits;
}

/** With neither a grant nor a refusal, it says that the statement is filed and any want must wait. */
export interface LedgerAnswer {
  readonly serial: number;
  /** Counts the statements that the ledger has filed, as it may file one again that it had forgotten. */
  readonly filing: number;
  readonly granted?: number;
  readonly refusal?: Failure;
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
