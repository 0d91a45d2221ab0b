import {
  type ChangeStream,
  type ChangeStreamDocument,
  type Document,
  MongoServerError,
  Timestamp,
} from "mongodb";
import { invalid, Refusal } from "../../engine/support/errors.js";
import type { HeaderFeed, RunFilter } from "../monitor-store.js";
import type { Database } from "./database.js";
import { runsMatching } from "./documents.js";
import { asStoreError } from "./errors.js";

const HISTORY_LOST = 286;
const PAGE = 500;

function pipelineFor(namespace: string): Document[] {
  return [
    {
      $match: {
        $or: [
          { operationType: { $in: ["insert", "replace"] }, "fullDocument.ns": namespace },
          { "updateDescription.updatedFields.status": { $exists: true } },
          { "updateDescription.updatedFields.ended": { $exists: true } },
        ],
      },
    },
    { $project: { documentKey: 1 } },
  ];
}

/**
 * A cursor is only the cluster time, the 8 bytes after a resume token's first. The whole token would name the
 * last run that changed, which may be another namespace's.
 */
function cursorOf(token: unknown): string | undefined {
  return (token as { _data?: string } | null | undefined)?._data?.slice(2, 18).toLowerCase();
}

/** One watcher's change stream on the headers of runs. */
export class MongoHeaderFeed implements HeaderFeed {
  private stream: ChangeStream | undefined;

  constructor(
    private readonly database: Database,
    private readonly filter: RunFilter,
    private cursor: string,
    /** The feeds that are open, and how many may be. */
    private readonly feeds: { readonly open: Set<HeaderFeed>; readonly most: number },
  ) {}

  async open(): Promise<string> {
    if (this.feeds.open.size >= this.feeds.most)
      throw new Refusal(
        "overloaded",
        "too many streams of many runs for the maxPoolSize of this replica's MongoDB URI",
      );
    this.feeds.open.add(this);
    const options = { startAtOperationTime: await this.startTime(), maxAwaitTimeMS: 1000, batchSize: PAGE };
    this.stream = this.database.db.collection("headers").watch(pipelineFor(this.filter.namespace), options);
    return this.cursor;
  }

  async next(): Promise<{ runIds: string[]; cursor: string }> {
    if (!this.stream) throw new Error("the feed is not open");
    const addresses = await this.changed(this.stream).catch((error: unknown) => {
      if (!(error instanceof MongoServerError && error.code === HISTORY_LOST)) return asStoreError(error);
      throw new Refusal(
        "expired",
        "cursor: is older than the changes that the database keeps; list the runs, then watch without it",
      );
    });
    const wanted = { _id: { $in: addresses }, ...runsMatching(this.filter) };
    const options = { projection: { id: 1 }, hint: "_id_" };
    const found =
      addresses.length > 0 ? await this.database.find<{ id: string }>("headers", wanted, options) : [];
    this.cursor = cursorOf(this.stream.resumeToken) ?? this.cursor;
    return { runIds: found.map(({ id }) => id), cursor: this.cursor };
  }

  async close(): Promise<void> {
    this.feeds.open.delete(this);
    await this.stream?.close();
  }

  private async changed(stream: ChangeStream): Promise<string[]> {
    const addresses: string[] = [];
    do {
      const change = (await stream.tryNext()) as
        (ChangeStreamDocument & { documentKey: { _id: string } }) | null;
      if (!change) break;
      addresses.push(change.documentKey._id);
    } while (stream.bufferedCount() > 0);
    return addresses;
  }

  private async startTime(): Promise<Timestamp> {
    await this.database.find("meta", { _id: "format" });
    const now = this.database.operationTime ?? new Timestamp(0n);
    this.cursor ||= now.toBigInt().toString(16).padStart(16, "0");
    const start = /^[0-7][0-9a-f]{15}$/.test(this.cursor)
      ? new Timestamp(BigInt(`0x${this.cursor}`))
      : undefined;
    if (!start || start.t === 0 || start.t > now.t + 60)
      throw invalid("cursor", "is not a cursor from WatchRuns");
    return start;
  }
}
