import {
  type Collection,
  type Db,
  type Document,
  type FindCursor,
  type FindOptions,
  MongoError,
  type Timestamp,
} from "mongodb";
import { type Insertion, type OrUnread, StoreError, UNREAD } from "../store.js";
import type { CollectionName } from "./schema.js";

const DUPLICATE_KEY = 11000;
const MAJORITY = { w: "majority", j: true, wtimeout: 10_000 };

interface WriteReply {
  operationTime?: Timestamp;
  nModified?: number;
  writeErrors?: { index: number; code: number; errmsg: string }[];
}

export interface Update {
  readonly q: Document;
  readonly u: Document;
  readonly upsert?: boolean;
  readonly multi?: boolean;
  readonly hint?: string;
}

export function asStoreError(error: unknown): never {
  throw error instanceof MongoError ? new StoreError(error.message, { cause: error }) : error;
}

function readAll<T>(cursor: FindCursor<T>): Promise<T[]> {
  return cursor.toArray();
}

function withIds(ids: readonly string[]): Document {
  return { _id: { $in: [...new Set(ids)] } };
}

function inOrder<T extends { _id: string }>(ids: readonly string[], found: readonly T[]): (T | undefined)[] {
  const byId = new Map(found.map((document) => [document._id, document]));
  return ids.map((id) => byId.get(id));
}

/**
 * Majority reads and writes, in causal order. Writes are plain commands: the driver's bulk layer costs more
 * than the write, and hides whether a write concern was met. One that was not rejects here.
 */
export class Database {
  /** The latest cluster time of anything written or read. Every read waits for it. */
  private seen: Timestamp | undefined;

  /** `sharded`: it is reached through a mongos. */
  constructor(
    readonly db: Db,
    readonly sharded = false,
  ) {}

  get operationTime(): Timestamp | undefined {
    return this.seen;
  }

  find<T extends Document>(name: CollectionName, filter: Document, options?: FindOptions): Promise<T[]> {
    return this.read(this.db.collection(name), filter, options, readAll<T>);
  }

  /** Reads what a sharded cluster's config server keeps. */
  findConfig<T extends Document>(name: string, filter: Document, options?: FindOptions): Promise<T[]> {
    return this.read(this.db.client.db("config").collection(name), filter, options, readAll<T>);
  }

  /** For figures to show, which may trail the latest writes. */
  aggregate<T extends Document>(name: CollectionName, hint: string, pipeline: Document[]): Promise<T[]> {
    return this.db.collection(name).aggregate<T>(pipeline, { hint }).toArray().catch(asStoreError);
  }

  /** One result for each id, in order. For small documents. */
  async findByIds<T extends { _id: string }>(
    name: CollectionName,
    ids: readonly string[],
  ): Promise<(T | undefined)[]> {
    return inOrder(ids, await this.find<T>(name, withIds(ids)));
  }

  /** The same for documents of any size: it reads no more than MongoDB's first reply, of 16 MiB. */
  findSomeByIds<T extends { _id: string }, Result>(
    name: CollectionName,
    ids: readonly string[],
    convert: (document: T) => Result,
  ): Promise<OrUnread<Result>[]> {
    return this.read(this.db.collection(name), withIds(ids), {}, async (cursor: FindCursor<T>) => {
      await cursor.hasNext();
      const absent = cursor.id?.isZero() === false ? UNREAD : undefined;
      const found = cursor.readBufferedDocuments();
      await cursor.close();
      return inOrder(ids, found).map((document) => (document ? convert(document) : absent));
    });
  }

  async insert(name: CollectionName, documents: readonly Document[]): Promise<Insertion[]> {
    const { writeErrors = [] } = await this.write({ insert: name, documents });
    const outcomes = documents.map((): Insertion => "inserted");
    for (const { index, code } of writeErrors) outcomes[index] = code === DUPLICATE_KEY ? "taken" : "unknown";
    return outcomes;
  }

  /** Inserts documents whose twins, if stored, are as good. */
  async insertMissing(name: CollectionName, documents: readonly Document[]): Promise<void> {
    this.check(await this.write({ insert: name, documents }));
  }

  /** Returns how many documents changed. An upsert that meets a duplicate key has lost a race, which is no error. */
  async update(name: CollectionName, updates: readonly Update[]): Promise<number> {
    return this.check(await this.write({ update: name, updates })).nModified ?? 0;
  }

  async delete(name: CollectionName, filters: readonly Document[]): Promise<void> {
    this.check(await this.write({ delete: name, deletes: filters.map((q) => ({ q, limit: 0 })) }));
  }

  command(command: Document): Promise<Document> {
    // A command inherits none of the client's options.
    return this.db.command(command, { ignoreUndefined: true }).catch(asStoreError);
  }

  private async read<T extends Document, Result>(
    collection: Collection,
    filter: Document,
    options: FindOptions | undefined,
    consume: (cursor: FindCursor<T>) => Promise<Result>,
  ): Promise<Result> {
    const session = this.db.client.startSession({ causalConsistency: true });
    try {
      if (this.seen) session.advanceOperationTime(this.seen);
      const found = await consume(
        collection.find<T>(filter, { ...options, session, readConcern: "majority", batchSize: 10_000 }),
      );
      this.observe(session.operationTime);
      return found;
    } catch (error) {
      return asStoreError(error);
    } finally {
      await session.endSession();
    }
  }

  private async write(command: Document): Promise<WriteReply> {
    const reply = (await this.command({ ...command, ordered: false, writeConcern: MAJORITY })) as WriteReply;
    this.observe(reply.operationTime);
    return reply;
  }

  private check(reply: WriteReply): WriteReply {
    const failed = reply.writeErrors?.find(({ code }) => code !== DUPLICATE_KEY);
    if (failed) throw new StoreError(failed.errmsg);
    return reply;
  }

  private observe(time: Timestamp | undefined): void {
    if (time && !this.seen?.greaterThan(time)) this.seen = time;
  }
}
