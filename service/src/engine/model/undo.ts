import { type Tree, treeOf } from "../support/tree.js";
import type { Work } from "./progress/work.js";
import type { Draft, Ending, Run } from "./run.js";

/** What an entry takes besides its text. */
const OVERHEAD_BYTES = 40;

/** How long a request that its sender has dropped is given to take effect. */
const LONGEST_REQUEST_MS = 10_000;

/** The items from `from` up to `to`, less those in `except`. */
export interface Items {
  readonly from: number;
  readonly to: number;
  readonly except: readonly number[];
}

/**
 * Work that one compensation undoes. It is either what a visit of a step had in hand when it completed or was
 * stopped, or one piece of work that the visit went without: a task, or the run that it had started.
 */
export interface Undoable {
  readonly stepIndex: number;
  readonly visit: number;
  /** Set for such a piece: the task's item, or the sequence of the start. */
  readonly piece?: number;
  /** The piece's output, or what the visit merged. Unset while nothing says that the work succeeded. */
  readonly result?: string | undefined;
  /** How many attempts at the piece may have succeeded unheard. */
  readonly doubts?: number;
  /** An attempt is known to have succeeded, even if its output could not be kept. */
  readonly succeeded?: true | undefined;
  /** When a handler was last stopped part-way through the piece. */
  readonly interruptedAtMs?: number | undefined;
  /** Which tasks did the work, if any did. */
  readonly items?: Items | undefined;
  /** Names its compensation's task, so that the task keeps its id however often it is taken up. */
  readonly undoVisit?: number;
}

export interface Undo {
  /** What is still to undo, by `keyOf`. */
  readonly stack: Tree<string, Undoable>;
  /** Those whose compensation has failed for good. */
  readonly failed: Tree<string, Undoable>;
  /** Those that were undone without a result. The work may have come after its compensation. */
  readonly unsure: Tree<string, Undoable>;
  /** Of all three. */
  readonly bytes: number;
  /** Set while the run undoes them. */
  readonly ending?: Ending | undefined;
  readonly current?: Undoable | undefined;
  /** The step that it was at when it began to. */
  readonly stoppedAt?: number;
  readonly undone: number;
}

type Shelf = "stack" | "failed" | "unsure";

export const NO_UNDO: Undo = { stack: treeOf(), failed: treeOf(), unsure: treeOf(), bytes: 0, undone: 0 };

/** Sorts in the order in which the work was begun. */
export function keyOf({ visit, piece = -1 }: Pick<Undoable, "visit" | "piece">): string {
  return `${String(visit).padStart(12, "0")}:${String(piece + 1).padStart(12, "0")}`;
}

function bytesOf(entry: Undoable | undefined): number {
  if (!entry) return 0;
  return OVERHEAD_BYTES + Buffer.byteLength(entry.result ?? "") + 8 * (entry.items?.except.length ?? 0);
}

/** Without an entry, it removes the one that is there. */
export function shelve(run: Draft, shelf: Shelf, key: string, entry: Undoable | undefined): void {
  const entries = run.undo[shelf];
  const before = entries.get(key);
  if (!entry && !before) return;
  run.undo = {
    ...run.undo,
    [shelf]: entry ? entries.with(key, entry, true) : entries.without(key),
    bytes: run.undo.bytes + bytesOf(entry) - bytesOf(before),
  };
}

/** The items that have succeeded. An output that is held is not yet among them. */
export function itemsDone({ fresh, leases, retries, failures, late, held }: Work): Items {
  const waiting = retries.valuesArray().map(({ item }) => item);
  const except = [...leases.keys(), ...waiting, ...failures.keys(), ...late.keys()];
  return { from: 0, to: fresh, except: held ? [...except, held.item] : except };
}

/** Records what the current visit has done as a whole. */
export function noteVisit(run: Draft, result: string, items: Items | undefined): void {
  const entry = { stepIndex: run.stepIndex, visit: run.visit, result, items };
  shelve(run, "stack", keyOf(entry), entry);
}

/** Records a task of the current visit that has succeeded, given its output, or that may have. A flawed output is empty. */
export function noteTask(run: Draft, item: number, output: string | undefined): void {
  const key = keyOf({ visit: run.visit, piece: item });
  const {
    result = output || undefined,
    doubts = 0,
    succeeded,
    interruptedAtMs,
  } = run.undo.stack.get(key) ?? {};
  shelve(run, "stack", key, {
    stepIndex: run.stepIndex,
    visit: run.visit,
    piece: item,
    result,
    doubts: doubts + 1,
    succeeded: output === undefined ? succeeded : true,
    interruptedAtMs,
    items: { from: item, to: item + 1, except: [] },
  });
}

export function noteInterruption(run: Draft, key: string, interruptedAtMs: number): void {
  const entry = run.undo.stack.get(key);
  if (entry) shelve(run, "stack", key, { ...entry, interruptedAtMs });
}

/**
 * When the entry's compensation may begin. A handler that is interrupted drops its request, but the service that it
 * called carries on, and a compensation that came first would find nothing to undo.
 */
export function undoableFromMs(
  { plan }: Run,
  { stepIndex, piece = 0, result, interruptedAtMs }: Undoable,
): number {
  if (result !== undefined || interruptedAtMs === undefined) return 0;
  const step = plan.steps[stepIndex];
  const leaseMs = (step?.tasks?.[piece] ?? step?.task)?.leaseMs ?? 0;
  return interruptedAtMs + Math.min(leaseMs, LONGEST_REQUEST_MS);
}

/** The visit has the piece's result after all, and so answers for it. */
export function forgetPiece(run: Draft, piece: number): void {
  if (run.undo.stack.size > 0) shelve(run, "stack", keyOf({ visit: run.visit, piece }), undefined);
}

/** One attempt at the piece is known to have done nothing. */
export function settleDoubt(run: Draft, key: string): void {
  const entry = run.undo.stack.get(key);
  if (!entry?.doubts || entry.succeeded || entry.result !== undefined) return;
  shelve(run, "stack", key, entry.doubts > 1 ? { ...entry, doubts: entry.doubts - 1 } : undefined);
}

/** The entry of a piece that is not known to have succeeded, whether or not it has been undone. */
export function doubtfulEntry({ undo }: Run, key: string): Undoable | undefined {
  const current = undo.current && keyOf(undo.current) === key ? undo.current : undefined;
  const entry = undo.stack.get(key) ?? current ?? undo.failed.get(key) ?? undo.unsure.get(key);
  return entry?.result === undefined ? entry : undefined;
}

/** The piece has succeeded, or without a result may have. If it was undone before it had ended, it is undone again. */
export function confirmPiece(run: Draft, key: string, result: string | undefined): void {
  const entry = doubtfulEntry(run, key);
  if (entry) shelve(run, "stack", key, { ...entry, result });
}

/** What the compensation of this entry gets as its item: what its step merges, had it done this work alone. */
export function itemOf(run: Run, entry: Undoable | undefined): string {
  if (!entry) return "";
  const { stepIndex, piece, result } = entry;
  const merged = piece === undefined ? result : run.plan.steps[stepIndex]?.mergedFor?.(piece, result);
  return merged ?? "{}";
}
