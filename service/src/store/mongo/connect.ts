import { MongoClient, type MongoClientOptions } from "mongodb";
import type { Logger } from "pino";
import { FORMAT_VERSION } from "../format.js";
import type { Store } from "../store.js";
import { Database } from "./database.js";
import { FENCE_POSTS } from "./fence-posts.js";
import { MongoStore } from "./mongo-store.js";
import { COLLECTIONS } from "./schema.js";

const WIRE_VERSION_OF_7_0 = 21;

const STANDALONE =
  "MongoDB is a standalone server, but Weir needs a replica set or a sharded cluster. One member is enough: " +
  "restart mongod with --replSet rs0, then run rs.initiate() once in mongosh. Its data is kept.";

export interface MongoOptions {
  readonly mongodbUri: string;
  readonly database: string;
}

export async function connect(
  { mongodbUri, database }: MongoOptions,
  overrides?: MongoClientOptions,
): Promise<Database> {
  const client = new MongoClient(mongodbUri, {
    appName: "weir",
    readPreference: "primary",
    // The runtime resends a write itself, and a retryable one costs MongoDB a second write.
    retryWrites: false,
    ignoreUndefined: true,
    // By default, the driver would wait for a frozen server for ever.
    serverSelectionTimeoutMS: 5000,
    connectTimeoutMS: 5000,
    heartbeatFrequencyMS: 2000,
    socketTimeoutMS: 20_000,
    waitQueueTimeoutMS: 5000,
    // Room for every WatchRuns stream, each of which holds a connection, and for all else.
    maxPoolSize: 300,
    ...overrides,
  });
  try {
    await client.connect();
    const { msg } = await client.db(database).command({ hello: 1 });
    return new Database(client.db(database), msg === "isdbgrid");
  } catch (error) {
    await client.close();
    throw new Error(`cannot reach MongoDB: ${(error as Error).message}`, { cause: error });
  }
}

async function checkServer(database: Database): Promise<void> {
  const hello = await database.command({ hello: 1 });
  if (hello.setName === undefined && !database.sharded) {
    throw new Error(
      hello.isreplicaset
        ? "MongoDB's replica set is not initiated: run rs.initiate() in mongosh"
        : STANDALONE,
    );
  }
  if (hello.maxWireVersion < WIRE_VERSION_OF_7_0) throw new Error("Weir needs MongoDB 7.0 or later");
}

async function checkFormat(database: Database): Promise<void> {
  await database.insertMissing("meta", [{ _id: "format", version: FORMAT_VERSION }]);
  const [stored] = await database.find<{ version: unknown }>("meta", { _id: "format" });
  if (stored?.version !== FORMAT_VERSION) {
    throw new Error(
      `the database "${database.db.databaseName}" is in format ${String(stored?.version)}, but this release of ` +
        `Weir reads format ${String(FORMAT_VERSION)}: upgrade Weir`,
    );
  }
}

/** Checks the server and the stored format, and creates whatever indexes are missing. */
export async function prepare(database: Database): Promise<void> {
  await checkServer(database);
  await checkFormat(database);
  await Promise.all(
    Object.entries(COLLECTIONS).map(([name, { indexes }]) =>
      database.command({ createIndexes: name, indexes: [{ name: "_id_", key: { _id: 1 } }, ...indexes] }),
    ),
  );
  const posts = await database.find("waits", { _id: { $in: FENCE_POSTS.map(({ _id }) => _id) } });
  if (posts.length < FENCE_POSTS.length) await database.insertMissing("waits", FENCE_POSTS);
}

export async function openMongoStore(options: MongoOptions, log: Logger): Promise<Store> {
  const database = await connect(options);
  try {
    await prepare(database);
  } catch (error) {
    await database.db.client.close();
    throw error;
  }
  return new MongoStore(database, log);
}
