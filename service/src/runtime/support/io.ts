import type * as s from "../../store/store.js";
import { UNREAD } from "../../store/store.js";
import { Batcher, type Send } from "./batcher.js";
import type { Clock } from "./clock.js";
import type { Host } from "./host.js";

const SNAPSHOTS_AT_ONCE = 8;

/** The store's calls for one item each, batched behind the scenes. */
export interface Io {
  readonly insertRun: Batcher<s.RunRecord, s.Insertion>;
  readonly insertCommit: Batcher<s.CommitRecord, s.Insertion>;
  readonly readRun: Batcher<string, s.StoredRun | undefined>;
  readonly readSnapshot: Batcher<string, s.Snapshot | undefined>;
  readonly readCommit: Batcher<s.CommitKey, s.CommitRecord | undefined>;
  readonly writeHeader: Batcher<s.Header>;
  readonly eraseRun: Batcher<string>;
  readonly eraseJournal: Batcher<s.CommitKey>;
  readonly clearReminder: Batcher<s.CommitKey>;
  readonly addWait: Batcher<s.WaitRecord>;
  readonly readEdges: Batcher<string, s.Edge[]>;
  readonly dropWaits: Batcher<{ waiterId: string; belowEpoch: number }>;
  readonly writeHeartbeat: Batcher<s.Heartbeat>;
  readonly readHeartbeat: Batcher<string, s.LastHeard | undefined>;
  readonly resolve: Batcher<s.Registration, string | undefined>;
  readonly postNotice: Batcher<s.Notice>;
}

export function createIo(host: Host, clock: Clock, store: s.Store, replicaId: string): Io {
  function batched<Item, Result>(
    send: Send<Item, Result>,
    bytesOf?: (item: Item) => number,
  ): Batcher<Item, Result> {
    return new Batcher(host, (items) => clock.observe(send(items) as Promise<readonly Result[]>), bytesOf);
  }
  // A run is loaded in three stages. Each waits for the later ones, so that large runs do not pile up half read.
  const readCommit = batched<s.CommitKey, s.CommitRecord | undefined>((keys) => store.readCommits(keys));
  const readSnapshot = new Batcher<string, s.Snapshot | undefined>(host, async (runIds) => {
    await readCommit.caughtUp();
    return Promise.all(
      runIds.map(async (id, at) => (at < SNAPSHOTS_AT_ONCE ? store.readSnapshot(id) : UNREAD)),
    );
  });
  const readRun = new Batcher<string, s.StoredRun | undefined>(host, async (addresses) => {
    await Promise.all([readCommit.caughtUp(), readSnapshot.caughtUp()]);
    return clock.observe(store.readRuns(addresses));
  });
  return {
    readRun,
    readSnapshot,
    readCommit,
    // Counting characters is far quicker than counting bytes, and at three bytes each a batch still fits one command.
    insertRun: batched(
      (runs) => store.insertRuns(runs),
      ({ first }) => 2 * first.body.length,
    ),
    insertCommit: batched(
      (commits) => store.insertCommits(commits),
      ({ body }) => body.length,
    ),
    writeHeader: batched((headers) => store.writeHeaders(headers)),
    eraseRun: batched((runIds) => store.eraseRuns(runIds)),
    eraseJournal: batched((tombstones) => store.eraseJournals(tombstones)),
    clearReminder: batched((keys) => store.clearReminders(keys)),
    addWait: batched(
      (waits) => store.addWaits(waits),
      ({ addresses }) => 50 * addresses.length,
    ),
    readEdges: batched((ids) => store.readEdges(ids)),
    dropWaits: batched((waits) => store.dropWaits(waits)),
    writeHeartbeat: batched((heartbeats) => store.writeHeartbeats(heartbeats)),
    readHeartbeat: batched((tokens) => store.readHeartbeats(tokens)),
    resolve: batched((registrations) => store.resolve(registrations)),
    postNotice: batched((notices) => store.postNotices(replicaId, notices, clock.nowMs())),
  };
}
