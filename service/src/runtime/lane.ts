import BTree from "sorted-btree";
import type { QueuedRun, Rank } from "../store/store.js";
import { Batcher } from "./batcher.js";
import type { Context } from "./context.js";
import { FIRST_PAGE, pageSizeFor } from "./pages.js";
import type { Poll } from "./poll.js";
import { TIMING } from "./timing.js";

/** A run in this replica's care that has tasks for a worker. */
export interface Ready extends QueuedRun {
  readonly lane: Lane;
  readonly count: number;
  readonly bytesEach: number;
}

export function outranks(a: Rank | undefined, b: Rank | undefined): boolean {
  return a !== undefined && (b === undefined || (b.priority - a.priority || a.createdUs - b.createdUs) < 0);
}

function better(a: Rank | undefined, b: Rank | undefined): Rank | undefined {
  return outranks(b, a) ? b : a;
}

function byUrgency(a: Ready, b: Ready): number {
  return (
    b.priority - a.priority ||
    a.createdUs - b.createdUs ||
    Number(a.runId > b.runId) - Number(a.runId < b.runId)
  );
}

/** Stands for the store's best before anyone has looked. */
export const UNSEEN: Rank = { priority: Infinity, createdUs: 0 };

/**
 * The tasks of one namespace, queue and handler. A run's tasks are either ready here, in memory, or listed in
 * its header for any replica to claim.
 */
export class Lane {
  readonly ready = new BTree<Ready, undefined>(undefined, byUrgency);
  /** The polls that wait for tasks, longest first. */
  readonly waiting = new Set<Poll>();
  /** Of the best run listed in the store, as far as this replica knows. */
  listed: Rank | undefined = UNSEEN;
  private listedMeanwhile: Rank | undefined;
  /** Every run that is claimed is loaded and kept, so a claim takes no more than one page of runs like the last. */
  private largestClaim = FIRST_PAGE;
  private polls = 0;
  private polledAtMs = 0;
  private readonly claims: Batcher<number>;

  constructor(
    private readonly context: Context,
    readonly key: string,
    readonly handler: string,
    private readonly adopt: (runIds: string[]) => Promise<number | undefined>,
  ) {
    this.claims = new Batcher(context.host, (counts) =>
      this.claimNow(
        counts.reduce((sum, count) => sum + count),
        counts.includes(0),
      ),
    );
  }

  get best(): Rank | undefined {
    return better(this.ready.minKey(), this.listed);
  }

  enter(): void {
    this.polls++;
  }

  leave(): void {
    this.polls--;
    this.polledAtMs = this.context.clock.nowMs();
  }

  unpolledForMs(nowMs: number): number {
    return this.polls > 0 ? 0 : nowMs - this.polledAtMs;
  }

  noteListed(rank: Rank): void {
    this.listed = better(this.listed, rank);
    this.listedMeanwhile = better(this.listedMeanwhile, rank);
  }

  /** Moves up to this many listed runs into `ready`, and learns the rank of the best that is left. With 0, it looks afresh. */
  claim(count: number): Promise<void> {
    return this.claims.add(count);
  }

  private async claimNow(count: number, afresh: boolean): Promise<void> {
    if (!afresh && !this.listed) return;
    const from = afresh || this.listed === UNSEEN ? undefined : this.listed;
    const { clock, store } = this.context;
    this.listedMeanwhile = undefined;
    const untilMs = clock.nowMs() + TIMING.graceMs;
    const { runs, next } = await store.claimQueued(
      this.key,
      untilMs,
      Math.min(count, this.largestClaim),
      from,
    );
    // Until all are ready, `listed` stays as it was, which keeps less urgent tasks from going first.
    const bytes = await this.adopt(runs.map(({ runId }) => runId));
    if (bytes) this.largestClaim = pageSizeFor(bytes / runs.length);
    this.listed = better(next, this.listedMeanwhile);
  }
}
