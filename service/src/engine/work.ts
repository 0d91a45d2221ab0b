import { type Member, membersOf } from "./json/text.js";
import type { Failure } from "./run.js";
import { type Tree, treeOf } from "./tree.js";

export const NEXT_STEP_KEY = "_next_step";

export interface Lease {
  readonly item: number;
  readonly attempt: number;
  /** Of its taskLeased event. It tells this lease from every other of the run. */
  readonly sequence: number;
  /** The id of the load that it is counted in. */
  readonly load: number;
  /** What its worker has reported so far. */
  readonly charged?: number;
  readonly expiresAtMs: number;
  readonly leasedAtMs: number;
}

/** An item that was tried before, and the attempt that it gets next. */
export interface Retry {
  readonly item: number;
  readonly attempt: number;
  readonly atMs: number;
}

/** A result that is paid for but not yet in the state. It outlives a failure, for the sake of RetryRun. */
export interface HeldOutput {
  readonly item: number;
  readonly output: string;
  /** Why it can never be applied. */
  readonly flaw?: Failure;
  /** It has failed the run once already. */
  readonly refused?: true;
}

/** The tasks of one visit of a step. A plain task is a single item. */
export interface Work {
  readonly total: number;
  /** Items from here on have never been leased. */
  readonly fresh: number;
  readonly leases: Tree<number, Lease>;
  /** The same leases, and the retries, by `timeKey`. */
  readonly expiries: Tree<string, Lease>;
  readonly retries: Tree<string, Retry>;
  /** By handler, what the last worker that asked had declared: the best guess at what the next will. */
  readonly declared: Tree<string, number>;
  readonly held: HeldOutput | undefined;
  /** By item, the outputs that came after a budget had stopped the run. A retry takes them, and need not pay again. */
  readonly late: Tree<number, string>;
  readonly lateBytes: number;
  readonly lastError: string;
  readonly firstFailureMs: number | undefined;
  readonly succeeded: number;
  /** Entries of a for-each's result, as JSON, and the bytes that they add to it. */
  readonly results: Tree<number, string>;
  readonly failures: Tree<number, string>;
  readonly winner: string | undefined;
  readonly entryBytes: number;
}

export const NO_WORK: Work = {
  total: 0,
  fresh: 0,
  leases: treeOf(),
  expiries: treeOf(),
  retries: treeOf(),
  declared: treeOf(),
  held: undefined,
  late: treeOf(),
  lateBytes: 0,
  lastError: "",
  firstFailureMs: undefined,
  succeeded: 0,
  results: treeOf(),
  failures: treeOf(),
  winner: undefined,
  entryBytes: 0,
};

/** Sorts by time, then by item. */
export function timeKey(atMs: number, item: number): string {
  return String(Math.ceil(atMs)).padStart(15, "0") + String(item).padStart(7, "0");
}

/** Quick where it is among the first, or where there are few. */
export function findRetry(work: Work, matches: (retry: Retry) => boolean): Retry | undefined {
  for (const retry of work.retries.values()) if (matches(retry)) return retry;
  return undefined;
}

/** The item to lease now: a retry that is due, else the first that was never tried. */
export function nextAttempt(
  work: Work,
  nowMs: number,
  wanted: (item: number) => boolean,
): Omit<Retry, "atMs"> | undefined {
  const retry = work.retries.size > 0 && findRetry(work, ({ item, atMs }) => atMs > nowMs || wanted(item));
  if (retry && retry.atMs <= nowMs) return retry;
  return work.fresh < work.total ? { item: work.fresh, attempt: 1 } : undefined;
}

export function liveLease(work: Work | undefined, item: number, sequence: number): Lease | undefined {
  const lease = work?.leases.get(item);
  return lease?.sequence === sequence ? lease : undefined;
}

export function resultEntry(item: number, output: string): string {
  return `{"index":${String(item)},"output":${output}}`;
}

/** Splits an output into what is merged and the JSON of its jump, if it names one. */
export function readOutput(output: string): { members: Member[]; jump: string | undefined } {
  const members = membersOf(output);
  const jump = members.findLast(([key]) => key === NEXT_STEP_KEY)?.[1];
  if (jump === undefined) return { members, jump };
  return {
    members: members.filter(([key]) => key !== NEXT_STEP_KEY),
    jump: jump === "null" ? undefined : jump,
  };
}
