import type { Document } from "mongodb";
import { randomUUID } from "node:crypto";
import type { Logger } from "pino";
import { addressOf } from "../../engine/support/ids.js";
import type * as s from "../store.js";
import type { Database } from "./database.js";
import * as documents from "./documents.js";
import { readFormat } from "./format-record.js";
import { headerUpdates } from "./header-updates.js";
import { MongoCatalog } from "./mongo-catalog.js";
import { MongoFiles } from "./mongo-files.js";
import { MongoMonitor } from "./mongo-monitor.js";
import { NoticeLog } from "./notice-log.js";
import { nudgeShards } from "./nudge-shards.js";
import type { CollectionName } from "./schema.js";

/** A wait is stored in pieces, so that reading one dependency's edges costs the same in a wait of any size. */
const DEPENDENCIES_PER_DOCUMENT = 50;

/** A search for lanes goes on past those that it has found, so a long one costs it no more than this. */
const RUNS_PER_SEARCH = 16;

interface WaitDocument {
  waiter: string;
  dependencies: string[];
  home: string;
  homeUntil: number;
}

interface LeaseDocument {
  _id: string;
  until: Date;
  peers?: number;
  broken?: boolean;
}

type Listed = Pick<documents.RunDocument, "_id" | "id" | "priority" | "created">;

const LISTED = { id: 1, priority: 1, created: 1 };

/** Spares a small run that has been queued since its dispatch a read of its own. */
const WITH_SMALL_FIRST = {
  ...LISTED,
  ...{ ns: 1, writer: 1, serial: 1, position: 1 },
  body: {
    $cond: [
      { $and: [{ $eq: ["$position", 0] }, { $lte: [{ $binarySize: "$body" }, 8192] }] },
      "$body",
      "$$REMOVE",
    ],
  },
};

export class MongoStore extends MongoCatalog implements s.Store {
  readonly monitor: MongoMonitor;
  readonly files: MongoFiles;
  private readonly noticeLog: NoticeLog;
  private closed = false;

  constructor(
    database: Database,
    private readonly log: Logger,
  ) {
    super(database);
    this.monitor = new MongoMonitor(database);
    this.files = new MongoFiles(database);
    this.noticeLog = new NoticeLog(database, log);
  }

  insertRuns(runs: readonly s.RunRecord[]): Promise<s.Insertion[]> {
    return this.database.insert("headers", runs.map(documents.toRunDocument));
  }

  insertCommits(commits: readonly s.CommitRecord[]): Promise<s.Insertion[]> {
    return this.database.insert("commits", commits.map(documents.toCommitDocument));
  }

  readRuns(addresses: readonly string[]): Promise<s.OrUnread<s.StoredRun>[]> {
    return this.database.findSomeByIds("headers", addresses, documents.fromRunDocument);
  }

  readCommits(keys: readonly s.CommitKey[]): Promise<s.OrUnread<s.CommitRecord>[]> {
    return this.database.findSomeByIds("commits", keys.map(documents.commitId), documents.fromCommitDocument);
  }

  async writeHeaders(headers: readonly s.Header[]): Promise<void> {
    await this.database.update("headers", headerUpdates(headers, this.database.sharded));
  }

  async eraseRuns(runIds: readonly string[]): Promise<void> {
    const { database } = this;
    await Promise.all([
      database.delete("snapshots", [{ _id: { $in: runIds } }]),
      this.files.deleteOfRuns(runIds),
      database.delete(
        "waits",
        runIds.map((id) => ({ _id: { $gt: id, $lt: `${id};` } })),
      ),
    ]);
    await database.delete(
      "headers",
      runIds.map((id) => ({ _id: addressOf(id), id })),
    );
  }

  eraseCommits(below: readonly s.CommitKey[]): Promise<void> {
    const ranges = below.map((key) => ({ _id: { $gt: key.runId, $lt: documents.commitId(key) } }));
    return this.database.delete("commits", ranges);
  }

  async eraseJournals(tombstones: readonly s.CommitKey[]): Promise<void> {
    await this.eraseCommits(tombstones);
    await this.database.delete("commits", [{ _id: { $in: tombstones.map(documents.commitId) } }]);
  }

  async writeSnapshot({ runId, position, namespace, text, eventTypes }: s.Snapshot): Promise<void> {
    const q = { _id: runId, position: { $lt: position } };
    const u = { ns: namespace, position, text: documents.packText(text), eventTypes };
    await this.database.update("snapshots", [{ q, u, upsert: true }]);
  }

  async readSnapshot(runId: string): Promise<s.Snapshot | undefined> {
    type Stored =
      { ns: string; position: number; text: documents.StoredText; eventTypes?: number } | undefined;
    const found: Stored = (await this.database.find<NonNullable<Stored>>("snapshots", { _id: runId }))[0];
    return (
      found && {
        runId,
        position: found.position,
        namespace: found.ns,
        text: documents.unpackText(found.text),
        eventTypes: found.eventTypes,
      }
    );
  }

  async claimDue(byMs: number, untilMs: number, limit: number, fromMs?: number): Promise<string[]> {
    return (await this.claimByTime("headers", byMs, untilMs, limit, fromMs)).map(({ id }) => id);
  }

  async claimReminders(
    byMs: number,
    untilMs: number,
    limit: number,
    fromMs?: number,
  ): Promise<s.CommitKey[]> {
    return (await this.claimByTime("commits", byMs, untilMs, limit, fromMs)).map(({ _id }) =>
      documents.commitKeyOf(_id),
    );
  }

  async clearReminders(keys: readonly s.CommitKey[]): Promise<void> {
    const q = { _id: { $in: keys.map(documents.commitId) } };
    await this.database.update("commits", [{ q, u: { $unset: { due: 1, claim: 1 } }, multi: true }]);
  }

  async claimQueued(
    lane: string,
    untilMs: number,
    limit: number,
    from?: s.Rank,
  ): Promise<{ runs: s.ClaimedRun[]; next?: s.Rank }> {
    const sort = { priority: -1, created: 1 } as const;
    const options = { projection: WITH_SMALL_FIRST, sort, limit: limit + 1, hint: "lane" };
    const onwards = from && [
      { lane, priority: from.priority, created: { $gte: from.createdUs } },
      { lane, priority: { $lt: from.priority } },
    ];
    const found = await this.database.find<Listed>("headers", onwards ? { $or: onwards } : { lane }, options);
    const won = await this.claim(
      "headers",
      found.slice(0, limit),
      { lane },
      { $unset: { lane: 1 }, $min: { due: untilMs } },
    );
    const queued = (run: Listed): s.ClaimedRun => ({
      runId: run.id,
      priority: run.priority,
      createdUs: run.created,
      first: "body" in run ? documents.fromRunDocument(run as documents.RunDocument).first : undefined,
    });
    const next = found[limit];
    return { runs: won.map(queued), next: next && { priority: next.priority, createdUs: next.created } };
  }

  async listedLanes(lanes: readonly string[]): Promise<string[]> {
    const unseen = new Set(lanes);
    const options = { projection: { lane: 1 }, limit: RUNS_PER_SEARCH, hint: "lane" };
    for (let full = true; full && unseen.size > 0;) {
      const found = await this.database.find<{ lane: string[] }>(
        "headers",
        { lane: { $in: [...unseen] } },
        options,
      );
      for (const lane of found.flatMap((run) => run.lane)) unseen.delete(lane);
      full = found.length === RUNS_PER_SEARCH;
    }
    return lanes.filter((lane) => !unseen.has(lane));
  }

  async listRuns(query: s.ListQuery): Promise<s.ListCursor[]> {
    const { statuses, workflowName, labels, parentId, endedByMs, after, limit } = query;
    const undoFailed = query.undoFailed === true || undefined;
    const filter = {
      ...documents.runsMatching(query),
      undoFailed,
      status: { $in: statuses },
      parent: parentId,
      ended: endedByMs === undefined ? undefined : { $lte: endedByMs },
      ...(after && {
        created: { $lte: after.createdUs },
        $nor: [{ created: after.createdUs, _id: { $gte: addressOf(after.runId) } }],
      }),
    };
    const narrowest =
      (undoFailed && "list_undo_failed") ??
      (parentId && "list_parent") ??
      (labels[0] && "list_label") ??
      (workflowName && "list_workflow");
    const options = {
      projection: LISTED,
      sort: { created: -1, _id: -1 },
      limit,
      hint: narrowest ?? "list",
    } as const;
    const found = await this.database.find<Listed>("headers", filter, options);
    return found.map(({ id, created }) => ({ runId: id, createdUs: created }));
  }

  async addWaits(waits: readonly s.WaitRecord[]): Promise<void> {
    const pieces: Document[] = [];
    for (const { namespace, waiterId, epoch, addresses, home, homeUntilMs } of waits) {
      for (let from = 0; from < addresses.length; from += DEPENDENCIES_PER_DOCUMENT) {
        const dependencies = addresses.slice(from, from + DEPENDENCIES_PER_DOCUMENT);
        const _id = documents.numberedId(documents.numberedId(waiterId, epoch), from);
        pieces.push({ _id, ns: namespace, waiter: waiterId, dependencies, home, homeUntil: homeUntilMs });
      }
    }
    await this.database.insertMissing("waits", pieces);
  }

  async readEdges(addresses: readonly string[]): Promise<s.Edge[][]> {
    const found = await this.database.find<WaitDocument>("waits", { dependencies: { $in: addresses } });
    const edges = new Map(addresses.map((id): [string, s.Edge[]] => [id, []]));
    for (const { waiter, dependencies, home, homeUntil } of found) {
      for (const id of dependencies) edges.get(id)?.push({ waiterId: waiter, home, homeUntilMs: homeUntil });
    }
    return addresses.map((id) => edges.get(id) ?? []);
  }

  dropWaits(waits: readonly { waiterId: string; belowEpoch: number }[]): Promise<void> {
    return this.database.delete(
      "waits",
      waits.map(({ waiterId, belowEpoch }) => ({
        _id: { $gt: waiterId, $lt: documents.numberedId(waiterId, belowEpoch) },
      })),
    );
  }

  async writeHeartbeats(heartbeats: readonly s.Heartbeat[]): Promise<void> {
    const updates = heartbeats.map(({ namespace, token, untilMs, peers, broken = false }) => ({
      q: { _id: token },
      u: { $max: { until: new Date(untilMs) }, $set: { ns: namespace, peers, broken } },
      upsert: true,
    }));
    await this.database.update("leases", updates);
  }

  async readHeartbeats(tokens: readonly string[]): Promise<(s.LastHeard | undefined)[]> {
    const found = await this.database.findByIds<LeaseDocument>("leases", tokens);
    return found.map(
      (beat) => beat && { untilMs: beat.until.getTime(), peers: beat.peers, broken: beat.broken },
    );
  }

  postNotices(writer: string, notices: readonly s.Notice[], atMs: number): Promise<void> {
    return this.noticeLog.post(writer, notices, atMs);
  }

  subscribe(writer: string, listener: s.NoticeListener): void {
    const { database, log, monitor } = this;
    void this.noticeLog.follow(writer, listener);
    if (database.sharded)
      void nudgeShards(
        database,
        log,
        () => monitor.hasFeeds,
        () => this.closed,
      );
  }

  onRefusedWrite(listener: (refusal: s.StoreRefusal) => void): void {
    this.database.onRefusedWrite = listener;
  }

  async readFormat(): Promise<number | undefined> {
    return (await readFormat(this.database))?.version;
  }

  clockMs(): Promise<number> {
    return this.database.clockMs();
  }

  async close(): Promise<void> {
    this.closed = true;
    await Promise.all([this.noticeLog.close(), this.database.db.client.close()]);
  }

  private async claimByTime(
    name: CollectionName,
    byMs: number,
    untilMs: number,
    limit: number,
    fromMs = 0,
  ): Promise<Listed[]> {
    const due = { due: { $gte: fromMs, $lte: byMs } };
    const found = await this.database.find<Listed>(name, due, {
      projection: LISTED,
      sort: { due: 1 },
      limit,
    });
    return this.claim(name, found, due, { $set: { due: untilMs } });
  }

  /** Changes those of the candidates that still match, and returns the ones that this call changed. */
  private async claim(
    name: CollectionName,
    candidates: Listed[],
    still: Document,
    change: Document,
  ): Promise<Listed[]> {
    if (candidates.length === 0) return [];
    const claim = randomUUID();
    const _id = { $in: candidates.map((candidate) => candidate._id) };
    const u = { ...change, $set: { ...(change.$set as Document | undefined), claim } };
    const changed = await this.database.update(name, [
      { q: { _id, ...still }, u, multi: true, hint: "_id_" },
    ]);
    if (changed === candidates.length) return candidates;
    const won = await this.database.find<Listed>(name, { _id, claim }, { projection: { _id: 1 } });
    const ids = new Set(won.map((document) => document._id));
    return candidates.filter((candidate) => ids.has(candidate._id));
  }
}
