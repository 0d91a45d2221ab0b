import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import type { Database } from "./database.js";

const EVERY_MS = 100;

/**
 * Keeps a sharded cluster's change streams moving. A mongos holds an event back until every shard, and the config
 * server, has something later in its oplog, which takes an idle one up to 10 s. A server that is asked to read
 * after a time that it has not reached writes a no-op to get there; a busy one need not.
 */
export async function nudgeShards(
  database: Database,
  log: Logger,
  isNeeded: () => boolean,
  isOver: () => boolean,
): Promise<void> {
  for (let failing = false; !isOver(); await sleep(EVERY_MS, undefined, { ref: false })) {
    if (!isNeeded()) continue;
    try {
      await database.update("meta", [{ q: { _id: "pulse" }, u: { $inc: { beats: 1 } }, upsert: true }]);
      // Without an id, it goes to every shard. Nothing matches.
      await Promise.all([database.find("commits", { due: -1 }), database.findConfig("version", {})]);
      failing = false;
    } catch (error) {
      if (!failing && !isOver()) log.warn({ reason: String(error) }, "idle shards may delay WatchRuns");
      failing = true;
    }
  }
}
