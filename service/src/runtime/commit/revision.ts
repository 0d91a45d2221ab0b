import { type Entity, entityOf, listedStatusOf } from "../../engine/entity.js";
import type { Ledger } from "../../engine/ledger/ledger.js";
import type { Run } from "../../engine/model/run.js";
import type { Offer } from "../../engine/owed.js";
import type { Header } from "../../store/store.js";
import { laneOfOffer } from "./lanes.js";

/** Where a run or a ledger stands in its journal, as of one durable commit. */
export interface Position {
  readonly position: number;
  readonly timeMs: number;
  /** The commit allows its header to be due late or never, so the next commit must carry a reminder. */
  readonly rests: boolean;
  /** The commit is a tombstone: the run is gone, and the commit only keeps replicas that have it cached from adding to it. */
  readonly deleted: boolean;
  /** This replica wrote the commit. */
  readonly own: boolean;
  /** The cost of replaying the journal to here, from wherever this replica began to read it. */
  readonly journalBytes: number;
  /** What this replica knows to be stored beside the journal: the latest snapshot, and the runs to keep. Shared by a run's revisions. */
  readonly snapshot: { journalBytes: number; bytes: number; keptEpoch?: number; trimmedMs?: number };
}

/** A run as of one durable commit. */
export interface Revision extends Position {
  readonly run: Run;
  readonly ledger?: undefined;
}

export interface LedgerRevision extends Position {
  readonly ledger: Ledger;
  readonly run?: undefined;
}

export type AnyRevision = Revision | LedgerRevision;

export function revisionOf(entity: Entity, position: Position): AnyRevision {
  return entity.kind === "run" ? { run: entity, ...position } : { ledger: entity, ...position };
}

export function headerOf(revision: AnyRevision, offers: readonly Offer[], dueMs: number | undefined): Header {
  const { run, position, snapshot } = revision;
  const entity = entityOf(revision);
  return {
    runId: entity.id,
    position,
    status: listedStatusOf(entity),
    endedMs: run?.end?.timeMs,
    dueMs,
    lanes: run ? offers.map((offer) => laneOfOffer(run, offer)) : [],
    hasSnapshot: snapshot.bytes > 0,
    undoFailed: !!run?.undo.failed.size,
  };
}
