import type { Run } from "../../engine/model/run.js";
import { addressOf } from "../../engine/support/ids.js";
import { type CommitKey, StoreError } from "../../store/store.js";
import type { RunRef } from "../commit/refs.js";
import type { Revision } from "../commit/revision.js";
import type { Runs } from "../commit/runs.js";
import type { Cancellation } from "../support/cancellation.js";
import type { Context } from "../support/context.js";
import { TIMING } from "../support/timing.js";

/**
 * One call's interest in a run. It is opened before the run is first read, so that no change falls between. It knows
 * positions and holds no run, so a call that waits costs the same however large its run is.
 */
export class Follower {
  private ref: RunRef & { readonly id: string };
  /** The position of the last revision that the call has judged. */
  private seen = -1;
  /** The last position that is known to be filled. */
  private filled = -1;
  /** Another replica may have changed the run unnoticed. */
  private doubtful = false;
  /** Set only while the call waits. */
  private offer: ((revision?: Revision) => void) | undefined;

  /** With `endsOnly`, another replica's commit matters only if it ends the run. */
  constructor(
    private readonly followers: Followers,
    readonly address: string,
    private readonly cancellation: Cancellation,
    readonly endsOnly: boolean,
  ) {
    this.ref = { kind: "run", namespace: undefined, address, id: "" };
  }

  get interrupted(): boolean {
    return this.cancellation.cancelled || this.followers.draining;
  }

  /** Says which run the call has found at the address, and how far it has seen it. */
  saw({ run, position }: Revision): void {
    this.ref = { ...this.ref, id: run.id };
    this.seen = Math.max(this.seen, position);
  }

  /** The run has a commit at this position. Its revision is known if this replica made the commit or has read it. */
  changed({ runId, position }: CommitKey, revision?: Revision): void {
    if (this.ref.id && this.ref.id !== runId) return;
    this.filled = Math.max(this.filled, position);
    if (position > this.seen) this.offer?.(revision);
  }

  doubt(): void {
    this.doubtful = true;
    this.offer?.();
  }

  /** The first later revision that is wanted. Undefined when the time is up or the call is interrupted. */
  async until(wanted: (revision: Revision) => boolean, waitMs: number): Promise<Revision | undefined> {
    const { host } = this.followers.context;
    const deadline = host.monotonicMs() + waitMs;
    while (!this.interrupted) {
      const leftMs = deadline - host.monotonicMs();
      const behind = this.doubtful || this.filled > this.seen;
      if (!behind && leftMs <= 0) break;
      const revision = await (behind
        ? this.catchUp(wanted)
        : this.pause(wanted, Math.min(leftMs, TIMING.recheckMs)));
      if (revision || leftMs <= 0) return revision;
    }
    return undefined;
  }

  /** The run, as far on as the call has seen it or further. */
  recall(): Promise<Revision> {
    return this.followers.runs.recall(this.ref, this.seen);
  }

  close(): void {
    this.followers.remove(this);
  }

  private judge(
    revision: Revision | undefined,
    wanted: (revision: Revision) => boolean,
  ): Revision | undefined {
    if (!revision || revision.position <= this.seen) return undefined;
    this.seen = revision.position;
    return wanted(revision) ? revision : undefined;
  }

  /** What an outage keeps it from reading now, the next recheck finds. */
  private async catchUp(wanted: (revision: Revision) => boolean): Promise<Revision | undefined> {
    const { runs } = this.followers;
    const reading = this.doubtful ? runs.readIfPast(this.ref, this.seen) : runs.recall(this.ref, this.filled);
    this.doubtful = false;
    this.filled = this.seen;
    // The run may be deleted by the time that it is read, and then only its tombstone's revision tells how it ended.
    let found: Revision | undefined;
    this.offer = (revision): void => void (found ??= this.judge(revision, wanted));
    try {
      const revision = await reading;
      return found ?? this.judge(revision, wanted);
    } catch (error) {
      if (found ?? error instanceof StoreError) return found;
      throw error;
    } finally {
      this.offer = undefined;
    }
  }

  private pause(wanted: (revision: Revision) => boolean, delayMs: number): Promise<Revision | undefined> {
    return new Promise((resolve) => {
      this.offer = (revision): void => {
        const found = this.judge(revision, wanted);
        if (revision && !found) return;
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

  changed(revision: Revision): void {
    const { run, position } = revision;
    for (const follower of this.byAddress.get(addressOf(run.id)) ?? [])
      follower.changed({ runId: run.id, position }, revision);
  }

  changedElsewhere(commit: CommitKey, news: boolean): void {
    for (const follower of this.byAddress.get(addressOf(commit.runId)) ?? [])
      if (news || !follower.endsOnly) follower.changed(commit);
  }

  stirAll(): void {
    for (const followers of this.byAddress.values()) for (const follower of followers) follower.doubt();
  }
}
