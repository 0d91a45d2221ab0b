import { MongoClient, type MongoClientOptions } from "mongodb";
import type { Logger } from "pino";
import type { Store } from "../store.js";
import { Database } from "./database.js";
import { MongoStore } from "./mongo-store.js";
import { prepare } from "./prepare.js";
import { clientSettings, nameUnknownOption } from "./uri.js";

export interface MongoOptions {
  readonly mongodbUri: string;
  readonly database: string;
}

function createClient(mongodbUri: string, overrides: MongoClientOptions | undefined): MongoClient {
  const { uri, options } = clientSettings(mongodbUri);
  try {
    return new MongoClient(uri, { ...options, ...overrides });
  } catch (error) {
    throw nameUnknownOption(error, uri);
  }
}

export async function connect(
  { mongodbUri, database }: MongoOptions,
  overrides?: MongoClientOptions,
): Promise<Database> {
  const client = createClient(mongodbUri, overrides);
  try {
    await client.connect();
    const { msg } = await client.db(database).command({ hello: 1 });
    return new Database(client.db(database), msg === "isdbgrid");
  } catch (error) {
    await client.close();
    throw new Error(`cannot reach MongoDB: ${(error as Error).message}`, { cause: error });
  }
}

/**
 * For work that takes as long as the database is large: building an index, upgrading, moving a range. A server that
 * freezes meanwhile is still noticed, by the driver's heartbeats.
 */
export function connectWithoutTimeout(options: MongoOptions): Promise<Database> {
  return connect(options, { socketTimeoutMS: 0, wtimeoutMS: 0 });
}

export async function openMongoStore(options: MongoOptions, log: Logger): Promise<Store> {
  const database = await connectWithoutTimeout(options);
  await prepare(database, log).finally(() => database.db.client.close());
  return new MongoStore(await connect(options), log);
}
