import { setTimeout as sleep } from "node:timers/promises";
import { type Collection, type FindCursor, Timestamp } from "mongodb";
import type { Logger } from "pino";
import type { Notice, NoticeListener } from "../store.js";
import type { Database } from "./database.js";
import { asStoreError, hasCode, messageOf } from "./errors.js";

const NAME = "notice_log";
/** Some seconds of notices from a busy cluster. A replica that falls further behind starts afresh. */
const CAPPED_BYTES = 32 * 1024 * 1024;
const REOPEN_MS = 250;
const COMPLAIN_EVERY_MS = 10_000;
const AWAIT_MS = 2000;

interface NoticesDocument {
  /** MongoDB puts its own time in place of an empty one. */
  ts: Timestamp;
  writer: string;
  atMs: number;
  notices: readonly Notice[];
}

export async function createNoticeLog(database: Database): Promise<void> {
  await database.alter({ create: NAME, capped: true, size: CAPPED_BYTES }).catch((error: unknown) => {
    if (!hasCode(error, "NamespaceExists")) throw error;
  });
  // An empty collection cannot be followed.
  if ((await database.find(NAME, {}, { limit: 1 })).length === 0) await database.insertMissing(NAME, [{}]);
}

/**
 * A capped collection that every replica follows. A change stream would do the same, but MongoDB then reads every commit
 * once more for each replica, and on a sharded cluster holds each event back until all shards have passed its time.
 */
export class NoticeLog {
  private readonly collection: Collection<NoticesDocument>;
  private cursor: FindCursor<NoticesDocument> | undefined;
  private closed = false;
  private quietUntilMs = 0;

  constructor(
    database: Database,
    private readonly log: Logger,
  ) {
    this.collection = database.db.collection(NAME);
  }

  /** A notice may be lost, so it waits for neither the disk nor other members. */
  async post(writer: string, notices: readonly Notice[], atMs: number): Promise<void> {
    const document = { ts: new Timestamp(0n), writer, atMs, notices };
    await this.collection.insertOne(document, { writeConcern: { w: 1, journal: false } }).catch(asStoreError);
  }

  async follow(writer: string, listener: NoticeListener): Promise<void> {
    while (!this.closed) {
      try {
        await this.read(writer, listener);
      } catch (error) {
        this.complain(error);
      }
      await sleep(REOPEN_MS, undefined, { ref: false });
    }
  }

  async close(): Promise<void> {
    this.closed = true;
    await this.cursor?.close();
  }

  private complain(error: unknown): void {
    if (this.closed || performance.now() < this.quietUntilMs) return;
    this.quietUntilMs = performance.now() + COMPLAIN_EVERY_MS;
    this.log.warn({ reason: messageOf(error) }, "the other replicas' notices broke off; reopening them");
  }

  private async read(writer: string, listener: NoticeListener): Promise<void> {
    const newest = { sort: { $natural: -1 }, projection: { ts: 1 }, readConcern: "local" } as const;
    const last = await this.collection.findOne({}, newest);
    if (this.closed) return;
    const options = {
      tailable: true,
      awaitData: true,
      maxAwaitTimeMS: AWAIT_MS,
      readConcern: "local",
    } as const;
    const cursor = (this.cursor = this.collection.find(
      { ts: { $gt: last?.ts ?? new Timestamp(0n) }, writer: { $ne: writer } },
      options,
    ));
    listener.gap();
    for await (const { notices, atMs } of cursor) listener.notices(notices, atMs);
  }
}
