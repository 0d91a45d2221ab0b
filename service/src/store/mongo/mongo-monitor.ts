import { sha256 } from "../../engine/support/ids.js";
import {
  type HeaderFeed,
  type LaneCount,
  MAX_COUNTED,
  type MonitorStore,
  type RegisteredVersion,
  type RunFilter,
  type WorkerLoad,
  type WorkerRecord,
} from "../monitor-store.js";
import type { Registration } from "../store.js";
import type { Database } from "./database.js";
import { workflowId } from "./documents.js";
import { MongoHeaderFeed } from "./header-feed.js";

/** Bounds the work of one count: each round ends within a lane that is too long to count. */
const COUNTING_ROUNDS = 10;

interface WorkerDocument {
  ns: string;
  worker: string;
  queue: string;
  handlers: string[];
  load?: WorkerLoad;
  seen: Date;
}

export class MongoMonitor implements MonitorStore {
  private readonly feeds: { open: Set<HeaderFeed>; most: number };

  constructor(private readonly database: Database) {
    // Each feed holds a connection, and commits must never wait for one of those. A size of 0 means no limit.
    const poolSize = database.db.client.options.maxPoolSize || Infinity;
    this.feeds = { open: new Set(), most: Math.floor((poolSize * 2) / 3) };
  }

  async countLanes(prefix: string): Promise<LaneCount[]> {
    const counts: LaneCount[] = [];
    for (
      let round = 0, from: string | undefined = prefix;
      from !== undefined && round < COUNTING_ROUNDS;
      round++
    ) {
      // What follows a namespace in a lane's name is a digit, and a namespace has no character above "~".
      const range: Record<string, string> = { $gte: from, $lt: `${prefix}~` };
      const found = await this.database.aggregate<{ _id: string; runs: number; oldest: number }>(
        "headers",
        "lane",
        [
          { $match: { lane: { $exists: true, $elemMatch: range } } },
          { $limit: MAX_COUNTED },
          { $project: { lane: 1, created: 1 } },
          { $unwind: "$lane" },
          { $match: { lane: range } },
          { $group: { _id: "$lane", runs: { $sum: 1 }, oldest: { $min: "$created" } } },
          { $sort: { _id: 1 } },
        ],
      );
      const cut = found.reduce((sum, { runs }) => sum + runs, 0) >= MAX_COUNTED;
      // The last lane was counted only in part, so it gets a round of its own, unless it just had one.
      const again = cut && found.length > 1 ? found.pop() : undefined;
      for (const { _id, runs, oldest } of found) counts.push({ lane: _id, runs, oldestCreatedUs: oldest });
      from = cut ? (again?._id ?? `${found[0]?._id ?? ""}\0`) : undefined;
    }
    return counts;
  }

  async writeWorkers(workers: readonly WorkerRecord[]): Promise<void> {
    const updates = workers.map(({ namespace, workerId, queue, handlers, load, seenMs, gone = false }) => ({
      q: { _id: sha256(JSON.stringify([namespace, workerId, queue])) },
      u: {
        $set: { ns: namespace, worker: workerId, queue, handlers, load, gone },
        $max: { seen: new Date(seenMs) },
      },
      upsert: true,
    }));
    await this.database.update("workers", updates);
  }

  async readWorkers(namespace: string | undefined, sinceMs: number, limit: number): Promise<WorkerRecord[]> {
    const filter = { ns: namespace, seen: { $gte: new Date(sinceMs) }, gone: { $ne: true } };
    const found = await this.database.find<WorkerDocument>("workers", filter, { limit });
    return found.map(({ ns, worker, queue, handlers, load, seen }) => ({
      load,
      namespace: ns,
      workerId: worker,
      queue,
      handlers,
      seenMs: seen.getTime(),
    }));
  }

  async listVersions(
    namespace: string,
    after: Omit<Registration, "namespace"> | undefined,
    limit: number,
  ): Promise<RegisteredVersion[]> {
    const prefix = JSON.stringify([namespace]).slice(0, -1);
    const $gt = after ? workflowId({ namespace, ...after }, after.version) : `${prefix},`;
    // The documents that name a default version have null in its place.
    const filter = { _id: { $gt, $lt: `${prefix}-`, $not: /,null\]$/ } };
    const found = await this.database.find<Omit<RegisteredVersion, "namespace">>("workflows", filter, {
      sort: { _id: 1 },
      limit,
    });
    return found.map(({ name, version, hash }) => ({ namespace, name, version, hash }));
  }

  get hasFeeds(): boolean {
    return this.feeds.open.size > 0;
  }

  followHeaders(filter: RunFilter, cursor: string): HeaderFeed {
    return new MongoHeaderFeed(this.database, filter, cursor, this.feeds);
  }
}
