import { addressOf } from "../engine/ids.js";
import type { Run } from "../engine/run.js";
import { type CommitKey, StoreError } from "../store/store.js";
import type { Cancellation } from "./cancellation.js";
import type { Context } from "./context.js";
import type { Head } from "./head.js";
import type { RunRef } from "./jobs.js";
import type { Runs } from "./runs.js";
import { TIMING } from "./timing.js";

/**
 * One call's interest in a run. It is opened before the run is first read, so that no change falls between. It knows
 * positions and holds no run, so a call that waits costs the same however large its run is.
 */
export class Follower {
  private ref: RunRef & { readonly id: string };
  /** The position of the last head that the call has judged. */
  private seen = -1;
  /** The last position that is known to be filled. */
  private filled = -1;
  /** Another replica may have changed the run unnoticed. */
  private doubtful = false;
  /** Set only while the call waits. */
  private offer: ((head?: Head) => void) | undefined;

  /** With `endsOnly`, another replica's commit matters only if it ends the run. */
  constructor(
    private readonly followers: Followers,
    readonly address: string,
    private readonly cancellation: Cancellation,
    readonly endsOnly: boolean,
  ) {
    this.ref = { namespace: undefined, address, id: "" };
  }

  get interrupted(): boolean {
    return this.cancellation.cancelled || this.followers.draining;
  }

  /** Says which run the call has found at the address, and how far it has seen it. */
  saw({ run, position }: Head): void {
    this.ref = { ...this.ref, id: run.id };
    this.seen = Math.max(this.seen, position);
  }

  /** The run has a commit at this position. Its head is known if this replica made the commit or has read it. */
  changed({ runId, position }: CommitKey, head?: Head): void {
    if (this.ref.id && this.ref.id !== runId) return;
    this.filled = Math.max(this.filled, position);
    if (position > this.seen) this.offer?.(head);
  }

  doubt(): void {
    this.doubtful = true;
    this.offer?.();
  }

  /** The first later head that is wanted. Undefined when the time is up or the call is interrupted. */
  async until(wanted: (head: Head) => boolean, waitMs: number): Promise<Head | undefined> {
    const { host } = this.followers.context;
    const deadline = host.monotonicMs() + waitMs;
    while (!this.interrupted) {
      const leftMs = deadline - host.monotonicMs();
      const behind = this.doubtful || this.filled > this.seen;
      if (!behind && leftMs <= 0) break;
      const head = await (behind
        ? this.catchUp(wanted)
        : this.pause(wanted, Math.min(leftMs, TIMING.recheckMs)));
      if (head || leftMs <= 0) return head;
    }
    return undefined;
  }

  /** The run, as far on as the call has seen it or further. */
  recall(): Promise<Head> {
    return this.followers.runs.recall(this.ref, this.seen);
  }

  close(): void {
    this.followers.remove(this);
  }

  private judge(head: Head | undefined, wanted: (head: Head) => boolean): Head | undefined {
    if (!head || head.position <= this.seen) return undefined;
    this.seen = head.position;
    return wanted(head) ? head : undefined;
  }

  /** What an outage keeps it from reading now, the next recheck finds. */
  private async catchUp(wanted: (head: Head) => boolean): Promise<Head | undefined> {
    const { runs } = this.followers;
    const reading = this.doubtful ? runs.readIfPast(this.ref, this.seen) : runs.recall(this.ref, this.filled);
    this.doubtful = false;
    this.filled = this.seen;
    // The run may be deleted by the time that it is read, and then only its tombstone's head tells how it ended.
    let found: Head | undefined;
    this.offer = (head): void => void (found ??= this.judge(head, wanted));
    try {
      const head = await reading;
      return found ?? this.judge(head, wanted);
    } catch (error) {
      if (found ?? error instanceof StoreError) return found;
      throw error;
    } finally {
      this.offer = undefined;
    }
  }

  private pause(wanted: (head: Head) => boolean, delayMs: number): Promise<Head | undefined> {
    return new Promise((resolve) => {
      this.offer = (head): void => {
        const found = this.judge(head, wanted);
        if (head && !found) return;
        this.offer = undefined;
        cancelTimer();
        stopListening();
        resolve(found);
      };
      const cancelTimer = this.followers.context.host.setTimer(delayMs, this.doubt.bind(this));
      const stopListening = this.cancellation.onCancel(this.offer);
    });
  }
}

export function hasEnded({ run }: { run: Run }): boolean {
  return run.end !== undefined;
}

/** Wakes the calls that wait for runs to change. */
export class Followers {
  draining = false;
  private readonly byAddress = new Map<string, Follower[]>();

  constructor(
    readonly context: Context,
    readonly runs: Runs,
  ) {}

  open(address: string, cancellation: Cancellation, endsOnly: boolean): Follower {
    const follower = new Follower(this, address, cancellation, endsOnly);
    const others = this.byAddress.get(address);
    if (others) others.push(follower);
    else this.byAddress.set(address, [follower]);
    return follower;
  }

  remove(follower: Follower): void {
    const all = this.byAddress.get(follower.address) ?? [];
    if (all.length > 1) all.splice(all.indexOf(follower), 1);
    else this.byAddress.delete(follower.address);
  }

  changed(head: Head): void {
    const { run, position } = head;
    for (const follower of this.byAddress.get(addressOf(run.id)) ?? [])
      follower.changed({ runId: run.id, position }, head);
  }

  changedElsewhere(commit: CommitKey, news: boolean): void {
    for (const follower of this.byAddress.get(addressOf(commit.runId)) ?? [])
      if (news || !follower.endsOnly) follower.changed(commit);
  }

  stirAll(): void {
    for (const followers of this.byAddress.values()) for (const follower of followers) follower.doubt();
  }
}
