import type { Event } from "@weir/service/dist/engine/model/events.js";
import { bodyOf } from "@weir/service/dist/runtime/commit/body.js";
import * as documents from "@weir/service/dist/store/mongo/documents.js";
import type { CommitRecord } from "@weir/service/dist/store/store.js";
import type { Db } from "mongodb";

export interface Commit {
  readonly position: number;
  /** The sequence of the last event before it. */
  readonly after: number;
  readonly timeMs: number;
  readonly events: readonly Event[];
}

export interface StoredRun {
  readonly id: string;
  /** What lists show. Undefined for commits that belong to no run. */
  readonly listedStatus: number | undefined;
  readonly commits: Commit[];
}

const READ = { readConcern: "majority", batchSize: 10_000 } as const;

/** Ledgers come and go, and their journals are trimmed. They are judged by what their members did. */
const NOT_LEDGERS = { ns: { $not: /\/ledgers$/ } };

function commitOf(record: CommitRecord): Commit {
  const { sequence: after, timeMs, events } = bodyOf(record);
  return { position: record.position, after, timeMs, events: events as Commit["events"] };
}

/** Reads every history from MongoDB. The service's code decodes it, but has no say in what it means. */
export async function readStored(db: Db): Promise<Map<string, StoredRun>> {
  const runs = new Map<string, StoredRun>();
  for await (const document of db
    .collection<documents.RunDocument & { status: number }>("headers")
    .find(NOT_LEDGERS, READ)) {
    const commits = [commitOf(documents.fromRunDocument(document).first)];
    runs.set(document.id, { id: document.id, listedStatus: document.status, commits });
  }
  for await (const document of db.collection<documents.CommitDocument>("commits").find(NOT_LEDGERS, READ)) {
    const record = documents.fromCommitDocument(document);
    const run = runs.get(record.runId) ?? { id: record.runId, listedStatus: undefined, commits: [] };
    runs.set(run.id, run);
    run.commits.push(commitOf(record));
  }
  for (const { commits } of runs.values()) commits.sort((a, b) => a.position - b.position);
  return runs;
}

/** Counts what would make a replica look at a run again. Once every run has ended, there should be none. */
export async function countLeftovers(db: Db): Promise<number> {
  const counts = await Promise.all([
    db.collection("headers").countDocuments({ ...NOT_LEDGERS, due: { $exists: true } }),
    db.collection("headers").countDocuments({ lane: { $exists: true } }),
    db.collection("commits").countDocuments({ ...NOT_LEDGERS, due: { $exists: true } }),
  ]);
  return counts.reduce((sum, count) => sum + count);
}
