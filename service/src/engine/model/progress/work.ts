import { type Member, membersOf } from "../../json/text.js";
import { type Tree, treeOf } from "../../support/tree.js";
import type { TaskPlan } from "../plan.js";
import type { Failure } from "../run.js";
import type { Suspicion } from "../suspects.js";

export const NEXT_STEP_KEY = "_next_step";

/** One try at an item. */
export interface Attempt {
  readonly item: number;
  readonly attempt: number;
  /** How many earlier attempts were lost with their workers. Those do not count against its attempts. */
  readonly losses?: number | undefined;
  /** Set if the last one was. */
  readonly suspicion?: Suspicion | undefined;
  /** How many attempts came before the last that stored a step. Those do not count either. */
  readonly forgiven?: number | undefined;
  /** How often this attempt has been released. */
  readonly releases?: number | undefined;
}

export interface Lease extends Attempt {
  /** Set for a lease on a stream: how many tasks its worker held. */
  readonly peers?: number | undefined;
  /** Its worker must ask before it begins, and has not. */
  readonly unconfirmed?: true | undefined;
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
export interface Retry extends Attempt {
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
  /** The same leases, by the `timeKey` of their expiry. */
  readonly expiries: Tree<string, Lease>;
  /** By `retryKey`. */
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

/** Sorts after every `timeKey`. */
const SUSPECT = "s";

/** Sorts suspects after the rest, and each kind by time. */
export function retryKey({ atMs, item, suspicion }: Retry): string {
  return (suspicion ? SUSPECT : "") + timeKey(atMs, item);
}

/** The first retry that matches, among the suspects or among the rest. Quick where it is early, or there are few. */
export function findRetry(
  { retries }: Work,
  suspect: boolean,
  matches?: (retry: Retry) => boolean,
): Retry | undefined {
  if (retries.size === 0) return undefined;
  for (const retry of retries.values(suspect ? SUSPECT : undefined)) {
    if (!suspect && retry.suspicion) break;
    if (!matches || matches(retry)) return retry;
  }
  return undefined;
}

/** The item to lease now: a retry that is due, else the first that was never tried. */
export function nextAttempt(
  work: Work,
  nowMs: number,
  suspect: boolean,
  wanted: (item: number) => boolean,
): Attempt | undefined {
  const retry = findRetry(work, suspect, ({ item, atMs }) => atMs > nowMs || wanted(item));
  if (retry && retry.atMs <= nowMs) return retry;
  return !suspect && work.fresh < work.total ? { item: work.fresh, attempt: 1 } : undefined;
}

export function liveLease(work: Work | undefined, item: number, sequence: number): Lease | undefined {
  const lease = work?.leases.get(item);
  return lease?.sequence === sequence ? lease : undefined;
}

export function resultEntry(item: number, output: string): string {
  return `{"index":${String(item)},"output":${output}}`;
}

/** Splits an output into what is merged and the JSON of its jump, if it names one. */
export function readOutput(output: string): { members: readonly Member[]; jump: string | undefined } {
  const members = membersOf(output);
  const jump = members.findLast(([key]) => key === NEXT_STEP_KEY)?.[1];
  if (jump === undefined) return { members, jump };
  return {
    members: members.filter(([key]) => key !== NEXT_STEP_KEY),
    jump: jump === "null" ? undefined : jump,
  };
}

/** When the attempt times out, heartbeats or not. One that must ask before it begins has no clock running until then. */
export function timeoutOf(
  { timeoutMs = Infinity }: TaskPlan,
  lease: Pick<Lease, "leasedAtMs" | "unconfirmed">,
): number {
  return lease.unconfirmed ? Infinity : lease.leasedAtMs + timeoutMs;
}
