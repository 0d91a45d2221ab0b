import { type Document, type MaxKey, MinKey } from "mongodb";
import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { connectWithoutTimeout, type MongoOptions } from "./connect.js";
import type { Database } from "./database.js";
import { hasCode } from "./errors.js";
import { prepare } from "./prepare.js";
import { COLLECTIONS, CollectionSchema } from "./schema.js";

const BUSY_FOR_MS = 10 * 60_000;
const RETRY_MS = 200;

const NOT_A_CLUSTER =
  "this MongoDB is not a sharded cluster, so there is nothing to shard: WEIR_MONGODB_URI (--mongodb-uri) must " +
  "name a mongos. On a replica set, Weir needs no such step.";

/** A bound of a range of keys. */
type Bound = string | MinKey | MaxKey;

type ShardKey = NonNullable<CollectionSchema["shardKey"]>;

interface Chunk {
  min: Record<string, Bound>;
  max: Record<string, Bound>;
  shard: string;
}

export interface Placement {
  readonly collection: string;
  /** The shards that own part of it. */
  readonly shards: readonly string[];
  /** It was too large to spread at once. MongoDB's balancer moves it bit by bit. */
  readonly leftToBalancer: boolean;
}

/** Where each of `count` equal slices begins, for ids that begin with a hash in hex. */
function sliceStarts(count: number): string[] {
  return Array.from({ length: count }, (_, index) =>
    Math.floor((index * 2 ** 32) / count)
      .toString(16)
      .padStart(8, "0"),
  );
}

/** Shards the collections that grow with the runs, and gives every shard an equal slice. It can be repeated. */
export async function* shardDatabase(options: MongoOptions, log: Logger): AsyncGenerator<Placement> {
  const database = await connectWithoutTimeout(options);
  try {
    if (!database.sharded) throw new Error(NOT_A_CLUSTER);
    await prepare(database, log);
    const cluster = new Cluster(database);
    const shards = await cluster.shards();
    for (const [collection, { sharded, shardKey }] of Object.entries<CollectionSchema>(COLLECTIONS)) {
      if (sharded) yield await cluster.spread(collection, shardKey ?? ["_id"], shards);
    }
  } finally {
    await database.db.client.close();
  }
}

class Cluster {
  constructor(private readonly database: Database) {}

  /** The database's own shard comes first, so that its slice need not move. */
  async shards(): Promise<string[]> {
    const [home] = await this.database.findConfig<{ primary: string }>("databases", {
      _id: this.database.db.databaseName,
    });
    const listed = (await this.admin({ listShards: 1 })).shards as { _id: string; draining?: boolean }[];
    const names = listed.filter(({ draining }) => !draining).map(({ _id }) => _id);
    return names.sort((a, b) => Number(b === home?.primary) - Number(a === home?.primary));
  }

  async spread(collection: string, fields: ShardKey, shards: readonly string[]): Promise<Placement> {
    const namespace = `${this.database.db.databaseName}.${collection}`;
    // By range and not by hash: MongoDB would hash the whole id, and scatter a run's commits over all shards.
    await this.admin({
      shardCollection: namespace,
      key: Object.fromEntries(fields.map((field) => [field, 1])),
    });
    const owners = async (): Promise<string[]> => {
      const chunks = await this.chunks(namespace);
      return shards.filter((shard) => chunks.some((chunk) => chunk.shard === shard));
    };
    let leftToBalancer = false;
    try {
      // Once every shard has a part, the layout is the balancer's business.
      if ((await owners()).length < shards.length) await this.slice(namespace, fields, shards);
    } catch (error) {
      if (!hasCode(error, "ChunkTooBig")) throw error;
      leftToBalancer = true;
    }
    return { collection, shards: await owners(), leftToBalancer };
  }

  private async slice(
    namespace: string,
    [field, ...others]: ShardKey,
    shards: readonly string[],
  ): Promise<void> {
    const starts = sliceStarts(shards.length);
    const bounds = (await this.chunks(namespace)).map(({ min }) => min[field]);
    const rest = Object.fromEntries(others.map((other) => [other, new MinKey()]));
    for (const start of starts.slice(1)) {
      if (!bounds.includes(start))
        await this.admin({ split: namespace, middle: { [field]: start, ...rest } });
    }
    for (const { min, max, shard } of await this.chunks(namespace)) {
      const to = shards[starts.findLastIndex((start, index) => index === 0 || isFrom(min[field], start))];
      if (to !== shard) await this.admin({ moveChunk: namespace, bounds: [min, max], to });
    }
  }

  private async chunks(namespace: string): Promise<Chunk[]> {
    const [collection] = await this.database.findConfig("collections", { _id: namespace });
    return this.database.findConfig<Chunk>(
      "chunks",
      { uuid: collection?.uuid as unknown },
      { sort: { min: 1 } },
    );
  }

  /** A shard moves one range at a time, so this waits its turn behind the balancer and other databases. */
  private async admin(command: Document): Promise<Document> {
    for (const deadlineMs = performance.now() + BUSY_FOR_MS; ; await sleep(RETRY_MS)) {
      try {
        return await this.database.db.client.db("admin").command(command);
      } catch (error) {
        if (!hasCode(error, "ConflictingOperationInProgress", "LockBusy") || performance.now() > deadlineMs)
          throw error;
      }
    }
  }
}

function isFrom(bound: Bound | undefined, start: string): boolean {
  return typeof bound === "string" && bound >= start;
}
