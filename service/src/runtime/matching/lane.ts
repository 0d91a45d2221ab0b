import BTree from "sorted-btree";
import type { ClaimedRun, QueuedRun, Rank } from "../../store/store.js";
import { Batcher } from "../support/batcher.js";
import type { Context } from "../support/context.js";
import { FIRST_PAGE, pageSizeFor } from "../support/pages.js";
import { TIMING } from "../support/timing.js";
import type { TaskKind } from "./taker.js";

/** A run that this replica tracks, and that has tasks for a worker. */
export interface Ready extends QueuedRun, TaskKind {
  readonly lane: Lane;
  readonly count: number;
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

/**
 * The tasks of one namespace, queue and handler, or the suspects among them. A run's tasks are either ready here, in
 * memory, or listed in its header for any replica to claim.
 */
export class Lane {
  readonly ready = new BTree<Ready, undefined>(undefined, byUrgency);
  /** Of the best run listed in the store, as far as this replica knows. */
  listed: Rank | undefined;
  /**
   * Runs have just been claimed, and are served before the store is asked again. Otherwise each more urgent run that is
   * listed meanwhile would keep them waiting until they were listed again themselves.
   */
  justClaimed = false;
  /** The claims that are under way. */
  claiming = 0;
  private listedMeanwhile: Rank | undefined;
  /** Every run that is claimed is loaded and kept, so a claim takes no more than one page of runs like the last. */
  private largestClaim = FIRST_PAGE;
  private readonly claims: Batcher<number>;

  constructor(
    private readonly context: Context,
    readonly key: string,
    readonly handler: string,
    readonly suspect: boolean,
    private readonly adopt: (runs: ClaimedRun[]) => Promise<number | undefined>,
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

  /** The run to serve next, unless that is in the store. */
  get next(): Ready | undefined {
    const ready = this.ready.minKey();
    return !this.justClaimed && outranks(this.listed, ready) ? undefined : ready;
  }

  noteListed(rank: Rank): void {
    this.listed = better(this.listed, rank);
    this.listedMeanwhile = better(this.listedMeanwhile, rank);
  }

  /** Moves up to this many listed runs into `ready`, and learns the rank of the best that is left. With 0, it looks afresh. */
  claim(count: number): Promise<void> {
    this.claiming++;
    return this.claims.add(count).finally(() => this.claiming--);
  }

  private async claimNow(count: number, afresh: boolean): Promise<void> {
    if (!afresh && !this.listed) return;
    const { clock, store } = this.context;
    this.listedMeanwhile = undefined;
    const untilMs = clock.nowMs() + TIMING.graceMs;
    const limit = Math.min(count, this.largestClaim);
    const { runs, next } = await store.claimQueued(
      this.key,
      untilMs,
      limit,
      afresh ? undefined : this.listed,
    );
    // Until all are ready, `listed` stays as it was, which keeps less urgent tasks from going first.
    const bytes = await this.adopt(runs);
    if (bytes) this.largestClaim = pageSizeFor(bytes / runs.length);
    this.justClaimed ||= runs.length > 0;
    this.listed = better(next, this.listedMeanwhile);
  }
}
