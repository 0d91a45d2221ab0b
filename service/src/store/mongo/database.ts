import type {
  ClientSession,
  ClusterTime,
  Collection,
  Db,
  Document,
  FindCursor,
  FindOptions,
  Timestamp,
} from "mongodb";
import { type Insertion, type OrUnread, type StoreError, StoreRefusal, UNREAD } from "../store.js";
import { asStoreError, storeErrorOf } from "./errors.js";
import type { CollectionName } from "./schema.js";

const DUPLICATE_KEY = 11000;

interface WriteReply {
  nModified?: number;
  writeErrors?: { index: number; code: number; errmsg: string }[];
}

interface Written {
  readonly modified: number;
  /** By the index of the document or the statement. */
  readonly failures: ReadonlyMap<number, StoreError | "taken">;
}

export interface Update {
  readonly q: Document;
  readonly u: Document;
  readonly upsert?: boolean;
  readonly multi?: boolean;
  readonly hint?: string;
}

function check(written: Written): Written {
  for (const failure of written.failures.values()) if (failure !== "taken") throw failure;
  return written;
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
  /** The signed proof that the cluster has reached that time. A mongos that has not heard of it yet needs this. */
  private clusterTime: ClusterTime | undefined;
  private readonly majority: Document;
  onRefusedWrite: ((refusal: StoreRefusal) => void) | undefined;

  /** `sharded`: it is reached through a mongos. */
  constructor(
    readonly db: Db,
    readonly sharded = false,
  ) {
    this.majority = { w: "majority", j: true, wtimeout: db.writeConcern?.wtimeoutMS };
  }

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
    const { failures } = await this.write({ insert: name, documents });
    return documents.map((_document, index): Insertion => {
      const failure = failures.get(index) ?? "inserted";
      return typeof failure === "string" || failure instanceof StoreRefusal ? failure : "unknown";
    });
  }

  /** Inserts documents whose twins, if stored, are as good. */
  async insertMissing(name: CollectionName, documents: readonly Document[]): Promise<void> {
    check(await this.write({ insert: name, documents }));
  }

  /** Returns how many documents changed. An upsert that meets a duplicate key has lost a race, which is no error. */
  async update(name: CollectionName, updates: readonly Update[]): Promise<number> {
    return check(await this.write({ update: name, updates })).modified;
  }

  async delete(name: CollectionName, filters: readonly Document[]): Promise<void> {
    check(await this.write({ delete: name, deletes: filters.map((q) => ({ q, limit: 0 })) }));
  }

  /** Sends a command that changes something, and waits for a majority. A few must be sent to another database. */
  alter(command: Document, on?: string): Promise<Document> {
    const db = on ? this.db.client.db(on) : this.db;
    // A command inherits none of the client's options.
    return this.inSession((session) =>
      db.command({ ...command, writeConcern: this.majority }, { ignoreUndefined: true, session }),
    );
  }

  async clockMs(): Promise<number> {
    return ((await this.command({ hello: 1 })).localTime as Date).getTime();
  }

  /** For a command that neither reads nor writes documents, and so has no place in the causal order. */
  command(command: Document): Promise<Document> {
    return this.db.command(command).catch(asStoreError);
  }

  private read<T extends Document, Result>(
    collection: Collection,
    filter: Document,
    options: FindOptions | undefined,
    consume: (cursor: FindCursor<T>) => Promise<Result>,
  ): Promise<Result> {
    return this.inSession((session) => {
      if (this.seen) session.advanceOperationTime(this.seen);
      return consume(
        collection.find<T>(filter, { ...options, session, readConcern: "majority", batchSize: 10_000 }),
      );
    });
  }

  private async write(command: Document): Promise<Written> {
    const noted = <T>(error: T): T => {
      if (error instanceof StoreRefusal) this.onRefusedWrite?.(error);
      return error;
    };
    const reply: WriteReply = await this.alter({ ...command, ordered: false }).catch((error: unknown) => {
      throw noted(error);
    });
    const failures = new Map<number, StoreError | "taken">();
    for (const { index, code, errmsg } of reply.writeErrors ?? [])
      failures.set(index, code === DUPLICATE_KEY ? "taken" : noted(storeErrorOf(code, errmsg)));
    return { modified: reply.nModified ?? 0, failures };
  }

  /** The driver keeps the cluster time for each connection apart, so this carries it from each call to the next. */
  private async inSession<T>(call: (session: ClientSession) => Promise<T>): Promise<T> {
    const session = this.db.client.startSession({ causalConsistency: true });
    try {
      if (this.clusterTime) session.advanceClusterTime(this.clusterTime);
      const result = await call(session);
      const { operationTime, clusterTime } = session;
      if (operationTime && !this.seen?.greaterThan(operationTime)) this.seen = operationTime;
      if (clusterTime && !this.clusterTime?.clusterTime.greaterThan(clusterTime.clusterTime))
        this.clusterTime = clusterTime;
      return result;
    } catch (error) {
      return asStoreError(error);
    } finally {
      await session.endSession();
    }
  }
}
