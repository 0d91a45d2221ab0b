import type * as s from "../store/store.js";
import { Batcher } from "./batcher.js";
import type { Clock } from "./clock.js";
import type { Host } from "./host.js";

/** The store's calls for one item each, batched behind the scenes. */
export interface Io {
  readonly insertRun: Batcher<s.RunRecord, s.Insertion>;
  readonly insertCommit: Batcher<s.CommitRecord, s.Insertion>;
  readonly readRun: Batcher<string, s.StoredRun | undefined>;
  readonly readCommit: Batcher<s.CommitKey, s.CommitRecord | undefined>;
  readonly writeHeader: Batcher<s.Header>;
  readonly eraseRun: Batcher<string>;
  readonly eraseJournal: Batcher<s.CommitKey>;
  readonly clearMark: Batcher<s.CommitKey>;
  readonly readEdges: Batcher<string, s.Edge[]>;
  readonly dropWaits: Batcher<{ waiterId: string; belowEpoch: number }>;
  readonly writeHeartbeat: Batcher<s.Heartbeat>;
  readonly readHeartbeat: Batcher<string, number | undefined>;
  readonly resolve: Batcher<s.Registration, string | undefined>;
  readonly postNotice: Batcher<s.Notice>;
}

export function createIo(host: Host, clock: Clock, store: s.Store, replicaId: string): Io {
  function batched<Item, Result>(
    send: (items: Item[]) => Promise<readonly Result[]> | Promise<void>,
    bytesOf?: (item: Item) => number,
  ): Batcher<Item, Result> {
    return new Batcher(host, (items) => clock.observe(send(items) as Promise<readonly Result[]>), bytesOf);
  }
  return {
    insertRun: batched(
      (runs) => store.insertRuns(runs),
      ({ first }) => 2 * Buffer.byteLength(first.body),
    ),
    insertCommit: batched(
      (commits) => store.insertCommits(commits),
      ({ body }) => Buffer.byteLength(body),
    ),
    readRun: batched((addresses) => store.readRuns(addresses)),
    readCommit: batched((keys) => store.readCommits(keys)),
    writeHeader: batched((headers) => store.writeHeaders(headers)),
    eraseRun: batched((runIds) => store.eraseRuns(runIds)),
    eraseJournal: batched((tombstones) => store.eraseJournals(tombstones)),
    clearMark: batched((keys) => store.clearMarks(keys)),
    readEdges: batched((ids) => store.readEdges(ids)),
    dropWaits: batched((waits) => store.dropWaits(waits)),
    writeHeartbeat: batched((heartbeats) => store.writeHeartbeats(heartbeats)),
    readHeartbeat: batched((tokens) => store.readHeartbeats(tokens)),
    resolve: batched((registrations) => store.resolve(registrations)),
    postNotice: batched((notices) => store.postNotices(replicaId, notices)),
  };
}
