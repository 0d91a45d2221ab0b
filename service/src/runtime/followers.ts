import { addressOf } from "../engine/ids.js";
import type { Run } from "../engine/run.js";
import { StoreError } from "../store/store.js";
import type { Cancellation } from "./cancellation.js";
import type { Context } from "./context.js";
import type { Head } from "./head.js";
import { refOf } from "./jobs.js";
import type { Runs } from "./runs.js";
import { TIMING } from "./timing.js";

/** One call's interest in a run. It is opened before the run is first read, so that no change falls between. */
export class Follower {
  private latest: Head | undefined;
  /** Another replica may have changed the run. */
  private doubtful = false;
  private wanted: ((head: Head) => boolean) | undefined;
  private wake: (() => void) | undefined;

  /** With `endsOnly`, another replica's commit matters only if it ends the run. */
  constructor(
    private readonly followers: Followers,
    readonly address: string,
    private readonly cancellation: Cancellation,
    readonly endsOnly: boolean,
  ) {}

  get interrupted(): boolean {
    return this.cancellation.cancelled || this.followers.draining;
  }

  /** Without a head: the run must be read again. */
  stir(head?: Head): void {
    if (head) this.latest = head;
    else this.doubtful = true;
    if (!head || this.wanted?.(head)) this.wake?.();
  }

  /** The first head that is wanted, or else the latest when the time is up or the call is interrupted. */
  async until(known: Head, wanted: (head: Head) => boolean, waitMs: number): Promise<Head> {
    const { context, runs } = this.followers;
    const deadline = context.host.monotonicMs() + waitMs;
    this.wanted = wanted;
    for (let head = known; ;) {
      if (this.latest && this.latest.position > head.position) head = this.latest;
      if (wanted(head) || this.interrupted) return head;
      const leftMs = deadline - context.host.monotonicMs();
      if (this.doubtful) {
        this.doubtful = false;
        head = (await runs.read(refOf(head.run)).catch(ignoreOutage)) ?? head;
        if (leftMs <= 0) return head;
      } else if (leftMs > 0) await this.pause(Math.min(leftMs, TIMING.recheckMs));
      else return head;
    }
  }

  close(): void {
    this.followers.remove(this);
  }

  private pause(delayMs: number): Promise<void> {
    return new Promise((resolve) => {
      const wake = (this.wake = (): void => {
        this.wake = undefined;
        cancelTimer();
        stopListening();
        resolve();
      });
      const cancelTimer = this.followers.context.host.setTimer(delayMs, () => {
        this.stir();
      });
      const stopListening = this.cancellation.onCancel(wake);
    });
  }
}

/** What the call did is done, so it had better answer with what it knows than fail. */
function ignoreOutage(error: unknown): undefined {
  if (!(error instanceof StoreError)) throw error;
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
    for (const follower of this.byAddress.get(addressOf(head.run.id)) ?? []) follower.stir(head);
  }

  changedElsewhere(runId: string, news: boolean): void {
    for (const follower of this.byAddress.get(addressOf(runId)) ?? [])
      if (news || !follower.endsOnly) follower.stir();
  }

  stirAll(): void {
    for (const followers of this.byAddress.values()) for (const follower of followers) follower.stir();
  }
}
