import { NO_OUTPUT } from "../../engine/model/output.js";
import type { Run } from "../../engine/model/run.js";
import { CommitRecord } from "../../store/store.js";
import { bodyOf } from "../commit/body.js";
import { Journal } from "../commit/journal.js";
import { UnreadableRun } from "../commit/journal.js";
import type { Revision } from "../commit/revision.js";

const PAGE_BYTES = 512 * 1024;
const FIRST_PAGE = 8;
const LARGEST_PAGE = 128;
/** Begins the type of both events of the stream, as a commit's text has it. In users' text, its quotes are escaped. */
const STREAM_EVENT = '"type":"chunks';

export interface StreamPosition {
  readonly commit: number;
  /** Among the chunks and retractions of that commit. */
  readonly index: number;
}

/** A chunk, or without one a retraction. */
export interface StreamItem extends StreamPosition {
  readonly part: number;
  readonly chunk?: string;
}

function itemsOf(commit: CommitRecord): StreamItem[] {
  const items: StreamItem[] = [];
  const add = (part: number, chunk?: string): number =>
    items.push({ commit: commit.position, index: items.length, part, chunk });
  for (const event of commit.body.includes(STREAM_EVENT) ? bodyOf(commit).events : []) {
    if (event.type === "chunksRetracted") for (const part of event.parts) add(part);
    if (event.type === "chunksWritten")
      for (const { part, chunks } of event.groups) for (const chunk of chunks) add(part, chunk);
  }
  return items;
}

/** A place in one run's stream. It holds neither the run nor a page. */
export class StreamReader {
  private next: number;
  private last = -1;
  private pageSize = FIRST_PAGE;
  private streamEvents = 0;
  private streamBytes = 0;
  private newBytes = 0;
  private retracted = NO_OUTPUT.retracted;
  /** The highest part of which the caller may have a chunk. */
  private knownParts: number;
  /** The parts that were retracted before the caller had any of them. It need not hear of that. */
  private readonly skippedWhole = new Set<number>();

  constructor(
    private readonly journal: Journal,
    private readonly runId: string,
    private readonly after: StreamPosition | undefined,
  ) {
    this.next = after?.commit ?? 0;
    this.knownParts = after ? Infinity : 0;
  }

  get caughtUp(): boolean {
    return this.next > this.last;
  }

  /** A guess at the text of the next page. */
  get pageBytes(): number {
    return Math.min(this.newBytes, PAGE_BYTES);
  }

  isBehind({ output }: Run): boolean {
    return output.streamEvents > this.streamEvents;
  }

  /** Lets a reader that has caught up read on, as far as this revision. */
  extendTo({ run, position }: Revision): void {
    if (!this.isBehind(run)) this.next = position + 1;
    this.last = position;
    this.newBytes = run.output.streamBytes - this.streamBytes;
    ({
      streamEvents: this.streamEvents,
      streamBytes: this.streamBytes,
      retracted: this.retracted,
    } = run.output);
  }

  /** The next items, without the chunks that are known to be retracted. There may be none. */
  async page(): Promise<StreamItem[]> {
    const count = Math.min(this.pageSize, this.last + 1 - this.next);
    const commits = await this.journal.read(this.runId, this.next, count);
    if (commits.length < count) throw new UnreadableRun(this.runId, new Error("its journal has a gap"));
    const items: StreamItem[] = [];
    let bytes = 0;
    for (const commit of commits) {
      for (const item of itemsOf(commit)) if (this.isNews(item)) items.push(item);
      this.next++;
      if ((bytes += commit.body.length) >= PAGE_BYTES) break;
    }
    this.pageSize = Math.max(
      1,
      Math.min(8 * this.pageSize, LARGEST_PAGE, Math.floor((count * PAGE_BYTES) / bytes / 2)),
    );
    return items;
  }

  private isNews({ commit, index, part, chunk }: StreamItem): boolean {
    if (commit === this.after?.commit && index <= this.after.index) return false;
    if (chunk === undefined) return !this.skippedWhole.delete(part);
    if (!this.retracted.has(part)) this.knownParts = Math.max(this.knownParts, part);
    else if (part > this.knownParts) this.skippedWhole.add(part);
    return !this.retracted.has(part);
  }
}
