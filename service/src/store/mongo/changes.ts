import { setTimeout as sleep } from "node:timers/promises";
import type { ChangeStream, ChangeStreamInsertDocument } from "mongodb";
import type { Logger } from "pino";
import type { ChangeListener, Notice } from "../store.js";
import type { Database } from "./database.js";
import { commitKeyOf } from "./documents.js";
import { messageOf } from "./errors.js";
import { nudgeShards } from "./nudge-shards.js";

const REOPEN_MS = 250;
const COMPLAIN_EVERY_MS = 10_000;
const AWAIT_MS = 2000;
/** A shard with no event to send says how far it has got only when this wait ends. */
const SHARDED_AWAIT_MS = 50;

type Change = ChangeStreamInsertDocument<{ _id: string; news?: true; notices?: Notice[] }>;

/** The replica's one change stream. It is only a fast path, so after a break it starts afresh. */
export class Changes {
  private stream: ChangeStream | undefined;
  private closed = false;
  private quietUntilMs = 0;

  constructor(
    private readonly database: Database,
    private readonly log: Logger,
  ) {}

  async follow(writer: string, listener: ChangeListener): Promise<void> {
    if (this.database.sharded) void nudgeShards(this.database, this.log, () => this.closed);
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
    await this.stream?.close();
  }

  private complain(error: unknown): void {
    if (this.closed || performance.now() < this.quietUntilMs) return;
    this.quietUntilMs = performance.now() + COMPLAIN_EVERY_MS;
    this.log.warn({ reason: messageOf(error) }, "the change stream broke; reopening it");
  }

  private async read(writer: string, listener: ChangeListener): Promise<void> {
    // A stream opens lazily. Starting it at a read's time leaves nothing between it and the rescan.
    await this.database.find("meta", { _id: "format" });
    if (this.closed) return;
    const pipeline = [
      {
        $match: {
          operationType: "insert",
          "ns.coll": { $in: ["commits", "notices"] },
          // MongoDB applies these to the oplog itself. For $ne it would first make an event of every insert.
          $or: [{ "fullDocument.writer": { $lt: writer } }, { "fullDocument.writer": { $gt: writer } }],
        },
      },
      { $project: { "fullDocument._id": 1, "fullDocument.news": 1, "fullDocument.notices": 1, wallTime: 1 } },
    ];
    const options = {
      startAtOperationTime: this.database.operationTime,
      maxAwaitTimeMS: this.database.sharded ? SHARDED_AWAIT_MS : AWAIT_MS,
      batchSize: 5000,
    };
    const stream = (this.stream = this.database.db.watch(pipeline, options));
    listener.gap();
    for await (const change of stream) {
      const { _id, news, notices } = (change as Change).fullDocument;
      if (!notices)
        listener.commit({
          ...commitKeyOf(_id),
          news: news === true,
          timeMs: (change as Change).wallTime?.getTime(),
        });
      for (const notice of notices ?? []) listener.notice(notice);
    }
  }
}
