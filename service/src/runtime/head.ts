import type { Event } from "../engine/events.js";
import type { Offer } from "../engine/owed.js";
import { type Run, statusOf } from "../engine/run.js";
import type { Header, Rank } from "../store/store.js";

/** A run as of one durable commit. */
export interface Head {
  readonly run: Run;
  readonly position: number;
  readonly timeMs: number;
  /** The commit allows a checkpoint to make the run due late or never. The next commit must be marked. */
  readonly rests: boolean;
  /** The commit is a tombstone: the run is gone, and the commit only keeps replicas that have it cached from adding to it. */
  readonly deleted: boolean;
  /** This replica wrote the commit. */
  readonly own: boolean;
  /** The cost of replaying the journal to here, from wherever this replica began to read it. */
  readonly journalBytes: number;
  /** What this replica knows checkpoints to have stored: the latest snapshot, and the runs to keep. Shared by the heads of a run. */
  readonly snapshot: { journalBytes: number; bytes: number; keptEpoch?: number; trimmedMs?: number };
}

/** The stored body of a commit. It says where the run stood before, so that it can be shown on its own. */
export type Body = readonly [
  sequence: number,
  stepIndex: number,
  timeMs: number,
  rests: boolean | "deleted",
  events: readonly Event[],
];

/** Roughly the size of what a run has gathered, which decides when a snapshot pays. */
export function runBytes({
  state,
  work,
  wait,
  signals,
  signalIds,
  attempts,
  undo,
  startedRuns,
  ledger,
}: Run): number {
  const records =
    (work ? 2 * work.leases.size + work.retries.size + work.results.size : 0) +
    (wait?.ids.length ?? 0) +
    startedRuns +
    (ledger ? 10 * ledger.entries.size + 3 * ledger.accounts.size + ledger.pages.size : 0) +
    signalIds.size +
    3 * attempts.past.size +
    undo.stack.size;
  const text =
    state.bytes +
    undo.bytes +
    (work ? work.entryBytes + work.lateBytes : 0) +
    (work?.held?.output.length ?? 0);
  return 2000 + 150 * records + 2 * text + signals.reduce((sum, { bytes }) => sum + bytes + 100, 0);
}

export function laneOf(namespace: string, queue: string, handler: string, suspect = false): string {
  return `${namespace}:${String(queue.length)}:${queue}${suspect ? "!" : ":"}${handler}`;
}

export function partsOfLane(lane: string): { namespace: string } & Pick<Offer, "queue" | "handler" | "suspect"> {
  const [namespace = "", digits = ""] = lane.split(":", 2);
  const rest = lane.slice(namespace.length + digits.length + 2);
  const length = Number(digits);
  return { namespace, queue: rest.slice(0, length), handler: rest.slice(length + 1), suspect: rest[length] === "!" };
}

export function laneOfOffer(run: Run, { queue, handler, suspect }: Offer): string {
  return laneOf(run.origin.namespace, queue, handler, suspect);
}

export function rankOf(run: Run): Rank {
  return { priority: run.plan.priority, createdUs: run.origin.createdUs };
}

export function headerOf(
  { run, position, snapshot }: Head,
  offers: readonly Offer[],
  dueMs: number | undefined,
): Header {
  const lanes = offers.map((offer) => laneOfOffer(run, offer));
  return {
    runId: run.id,
    position,
    status: statusOf(run),
    endedMs: run.end?.timeMs,
    dueMs,
    lanes,
    hasSnapshot: snapshot.bytes > 0,
    undoFailed: run.undo.failed.size > 0,
  };
}
