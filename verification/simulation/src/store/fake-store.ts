import { addressOf } from "@weir/service/dist/engine/support/ids.js";
import { outranks } from "@weir/service/dist/runtime/matching/lane.js";
import { FORMAT_VERSION } from "@weir/service/dist/store/format.js";
import type * as s from "@weir/service/dist/store/store.js";
import { FakeCatalog } from "./fake-catalog.js";
import { type Due, idOf, type RunRow } from "./tables.js";

function queued({ header, record }: RunRow): s.QueuedRun {
  return { runId: header.runId, priority: record.priority, createdUs: record.createdUs };
}

function newestFirst(a: s.ListCursor, b: s.ListCursor): number {
  return b.createdUs - a.createdUs || Number(b.runId > a.runId) - Number(b.runId < a.runId);
}

/** A store in memory. Where the real one takes several round trips, so does this, so that the races are alike. */
export class FakeStore extends FakeCatalog implements s.Store {
  private unsubscribe: (() => void) | undefined;

  insertRuns(runs: readonly s.RunRecord[]): Promise<s.Insertion[]> {
    const insert = (record: s.RunRecord): s.Insertion => {
      const { header } = record;
      if (this.tables.runs.has(addressOf(header.runId))) return "taken";
      this.tables.runs.set(addressOf(header.runId), {
        record,
        header,
        dueMs: header.dueMs,
        lanes: header.lanes,
      });
      // A late insert can bring back the header of a deleted run. Its tombstone hides it, so it is no new run.
      if (!this.tables.commits.has(idOf({ runId: header.runId, position: 1 })))
        this.tables.witness?.commit(record.first);
      return "inserted";
    };
    return this.link.write(runs, insert, "unknown");
  }

  insertCommits(commits: readonly s.CommitRecord[]): Promise<s.Insertion[]> {
    const { tables } = this;
    const insert = ({ reminderMs, ...commit }: s.CommitRecord): s.Insertion => {
      const { runId, position } = commit;
      const id = idOf(commit);
      if (tables.commits.has(id)) return "taken";
      tables.commits.set(id, commit);
      if (reminderMs !== undefined) tables.reminders.set(id, { runId, position, dueMs: reminderMs });
      tables.witness?.commit(commit);
      return "inserted";
    };
    return this.link.write(commits, insert, "unknown");
  }

  readRuns(addresses: readonly string[]): Promise<(s.StoredRun | undefined)[]> {
    return this.readEach(addresses, (address) => {
      const row = this.tables.runs.get(address);
      return (
        row && { first: row.record.first, position: row.header.position, hasSnapshot: row.header.hasSnapshot }
      );
    });
  }

  readCommits(keys: readonly s.CommitKey[]): Promise<(s.CommitRecord | undefined)[]> {
    return this.readEach(keys, (key) => this.tables.commits.get(idOf(key)));
  }

  async writeHeaders(headers: readonly s.Header[]): Promise<void> {
    await this.link.write(headers, (header) => {
      const { runId, position, dueMs, lanes } = header;
      const row = this.tables.rowOf(runId);
      if (!row || row.header.position > position) return;
      row.header = { ...header, hasSnapshot: header.hasSnapshot || row.header.hasSnapshot };
      row.dueMs = dueMs;
      row.lanes = lanes;
      this.tables.witness?.upkeep(
        runId,
        `header ${String(position)}, due ${String(dueMs)}, lanes ${lanes.join()}`,
      );
    });
  }

  async eraseRuns(runIds: readonly string[]): Promise<void> {
    const { tables } = this;
    await this.link.write(runIds, (runId) => {
      tables.snapshots.delete(runId);
      for (const [id, { waiterId }] of tables.waits) if (waiterId === runId) tables.waits.delete(id);
    });
    await this.link.write(runIds, (runId) => tables.rowOf(runId) && tables.runs.delete(addressOf(runId)));
  }

  async eraseCommits(below: readonly s.CommitKey[]): Promise<void> {
    await this.link.write(below, ({ runId, position: last }) => {
      for (let position = 1; position < last; position++) this.tables.eraseCommit({ runId, position });
    });
  }

  async eraseJournals(tombstones: readonly s.CommitKey[]): Promise<void> {
    await this.eraseCommits(tombstones);
    await this.link.write(tombstones, (key) => this.tables.eraseCommit(key));
  }

  async writeSnapshot(snapshot: s.Snapshot): Promise<void> {
    await this.link.write([snapshot], ({ runId, position }) => {
      if ((this.tables.snapshots.get(runId)?.position ?? -1) >= position) return;
      this.tables.snapshots.set(runId, snapshot);
      this.tables.witness?.snapshot(snapshot);
    });
  }

  readSnapshot(runId: string): Promise<s.Snapshot | undefined> {
    return this.link.read(() => this.tables.snapshots.get(runId));
  }

  async claimDue(byMs: number, untilMs: number, limit: number, fromMs?: number): Promise<string[]> {
    return (await this.claimByTime(this.tables.runs, byMs, untilMs, limit, fromMs)).map(
      ({ header }) => header.runId,
    );
  }

  async claimReminders(
    byMs: number,
    untilMs: number,
    limit: number,
    fromMs?: number,
  ): Promise<s.CommitKey[]> {
    const won = await this.claimByTime(this.tables.reminders, byMs, untilMs, limit, fromMs);
    return won.map(({ runId, position }) => ({ runId, position }));
  }

  async clearReminders(keys: readonly s.CommitKey[]): Promise<void> {
    await this.link.write(keys, (key) => {
      const reminder = this.tables.reminders.get(idOf(key));
      if (reminder) reminder.dueMs = undefined;
      this.tables.reminders.delete(idOf(key));
      this.tables.witness?.upkeep(key.runId, `reminder ${String(key.position)} cleared`);
    });
  }

  async claimQueued(
    lane: string,
    untilMs: number,
    limit: number,
    from?: s.Rank,
  ): Promise<{ runs: s.ClaimedRun[]; next?: s.Rank }> {
    const found = await this.link.read(() =>
      [...this.tables.runs.values()].filter(
        (row) => row.lanes.includes(lane) && !(from && outranks(row.record, from)),
      ),
    );
    found.sort(({ record: a }, { record: b }) => b.priority - a.priority || a.createdUs - b.createdUs);
    const unmoved = new Set(found.filter(({ header }) => header.position === 0));
    const won = await this.claim(found.slice(0, limit), (row) => {
      if (!row.lanes.includes(lane)) return false;
      row.lanes = [];
      row.dueMs = Math.min(row.dueMs ?? Infinity, untilMs);
      this.tables.witness?.claim(row.header.runId);
      return true;
    });
    const runs = won.map((row) => ({
      ...queued(row),
      first: unmoved.has(row) ? row.record.first : undefined,
    }));
    return { runs, next: found[limit] && queued(found[limit]) };
  }

  listedLanes(lanes: readonly string[]): Promise<string[]> {
    return this.link.read(() => {
      const listed = new Set([...this.tables.runs.values()].flatMap((row) => row.lanes));
      return lanes.filter((lane) => listed.has(lane));
    });
  }

  listRuns({
    namespace,
    statuses,
    workflowName,
    labels,
    parentId,
    endedByMs,
    undoFailed,
    after,
    limit,
  }: s.ListQuery): Promise<s.ListCursor[]> {
    const matches = ({ header, record }: RunRow): boolean =>
      record.first.namespace === namespace &&
      statuses.includes(header.status) &&
      record.workflowName === (workflowName ?? record.workflowName) &&
      record.parentId === (parentId ?? record.parentId) &&
      (endedByMs === undefined || (header.endedMs ?? Infinity) <= endedByMs) &&
      (!undoFailed || header.undoFailed === true) &&
      labels.every(([key, value]) => record.labels.some((own) => own[0] === key && own[1] === value));
    return this.link.read(() =>
      [...this.tables.runs.values()]
        .filter(matches)
        .map(({ header, record }) => ({ runId: header.runId, createdUs: record.createdUs }))
        .filter((cursor) => !after || newestFirst(after, cursor) < 0)
        .sort(newestFirst)
        .slice(0, limit),
    );
  }

  async addWaits(waits: readonly s.WaitRecord[]): Promise<void> {
    await this.link.write(waits, (wait) => {
      const { waiterId, epoch } = wait;
      const id = idOf({ runId: waiterId, position: epoch });
      if (!this.tables.waits.has(id)) this.tables.waits.set(id, wait);
      this.tables.witness?.upkeep(waiterId, `edges of epoch ${String(epoch)} added`);
    });
  }

  readEdges(addresses: readonly string[]): Promise<s.Edge[][]> {
    return this.readEach(addresses, (id) =>
      [...this.tables.waits.values()]
        .filter((wait) => wait.addresses.includes(id))
        .map(({ waiterId, home, homeUntilMs }) => ({ waiterId, home, homeUntilMs })),
    );
  }

  async dropWaits(drops: readonly { waiterId: string; belowEpoch: number }[]): Promise<void> {
    const { waits, droppedBelow, witness } = this.tables;
    await this.link.write(drops, ({ waiterId, belowEpoch }) => {
      for (const [id, wait] of waits)
        if (wait.waiterId === waiterId && wait.epoch < belowEpoch) waits.delete(id);
      droppedBelow.set(waiterId, Math.max(droppedBelow.get(waiterId) ?? 0, belowEpoch));
      witness?.upkeep(waiterId, `edges below epoch ${String(belowEpoch)} dropped`);
    });
  }

  async writeHeartbeats(beats: readonly s.Heartbeat[]): Promise<void> {
    const { heartbeats } = this.tables;
    await this.link.write(beats, ({ token, untilMs, peers, broken = false }) => {
      const last = heartbeats.get(token);
      heartbeats.set(token, {
        untilMs: Math.max(last?.untilMs ?? 0, untilMs),
        peers: peers ?? last?.peers,
        broken,
      });
    });
  }

  readHeartbeats(tokens: readonly string[]): Promise<(s.LastHeard | undefined)[]> {
    return this.readEach(tokens, (token) => this.tables.heartbeats.get(token));
  }

  async postNotices(writer: string, notices: readonly s.Notice[], atMs: number): Promise<void> {
    await this.link.write([notices], () => {
      this.tables.publish(writer, (listener) => {
        listener.notices(notices, atMs);
      });
    });
  }

  subscribe(own: string, listener: s.NoticeListener): void {
    const subscriber = (writer: string, change: (listener: s.NoticeListener) => void): void => {
      if (writer !== own) this.link.notify(listener, change);
    };
    this.tables.subscribers.add(subscriber);
    this.unsubscribe = () => this.tables.subscribers.delete(subscriber);
    this.link.notify(listener, () => {
      listener.gap();
    });
  }

  onRefusedWrite(listener: (refusal: s.StoreRefusal) => void): void {
    this.link.onRefusedWrite = listener;
  }

  readFormat(): Promise<number> {
    return this.link.read(() => FORMAT_VERSION);
  }

  clockMs(): Promise<number> {
    return this.link.read(() => this.link.databaseMs());
  }

  close(): Promise<void> {
    this.unsubscribe?.();
    return Promise.resolve();
  }

  private async claimByTime<Row extends Due>(
    table: Map<string, Row>,
    byMs: number,
    untilMs: number,
    limit: number,
    fromMs = 0,
  ): Promise<Row[]> {
    const isDue = ({ dueMs }: Row): boolean => dueMs !== undefined && fromMs <= dueMs && dueMs <= byMs;
    const found = await this.link.read(() =>
      [...table.values()].filter(isDue).sort((a, b) => (a.dueMs ?? 0) - (b.dueMs ?? 0)),
    );
    return this.claim(found.slice(0, limit), (row) => {
      if (!isDue(row)) return false;
      row.dueMs = untilMs;
      return true;
    });
  }

  private async claim<Row>(candidates: Row[], take: (row: Row) => boolean): Promise<Row[]> {
    if (candidates.length === 0) return [];
    const won = await this.link.write(candidates, take);
    return candidates.filter((_row, index) => won[index]);
  }
}
