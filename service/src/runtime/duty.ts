import { RunStatus } from "@weir/sdk/proto";
import { owed, type Owed } from "../engine/owed.js";
import { type Run, statusOf } from "../engine/run.js";
import { type Context, logFailure } from "./context.js";
import type { Head } from "./head.js";
import { TIMING } from "./timing.js";

/** What is simply owed or not. */
const CHORES = ["children", "cancels", "look", "statements", "answers", "recall"] as const;

type Chore = (typeof CHORES)[number] | "announce" | "tick";

/** The ways to carry out what a run owes. Each is safe to do twice, on any replica. */
export interface Chores extends Record<Chore, (run: Run) => Promise<void>> {
  offer(run: Run, offers: Owed["offers"]): void;
}

export function hasChores(todo: Owed): boolean {
  return CHORES.some((chore) => todo[chore]);
}

/** One run in this replica's care. Live work and recovery are the same thing: doing what the head owes. */
export class Duty {
  owed: Owed;
  /** When the header last had a near due time written, or a claim gave it one. */
  checkpointedMs: number;
  /** The status that lists show, if known. */
  listedStatus = RunStatus.UNSPECIFIED;
  /** The positions of marked commits, to clear after a checkpoint. */
  marks: number[] = [];
  /** Settling is under way, or not to be tried before this time. */
  settling: Promise<void> | undefined;
  notBeforeMs = 0;
  /** Its tasks are listed in the store as of this head, and so are not offered here. */
  listedAt: Head | undefined;
  /** The position of the latest commit that another replica is known to have made. */
  overtakenAt = 0;
  private announced = 0;
  private running: Set<Chore> | undefined;
  private cancelTimer: (() => void) | undefined;
  private released = false;

  constructor(
    private readonly context: Context,
    private readonly chores: Chores,
    public head: Head,
  ) {
    this.checkpointedMs = context.clock.nowMs();
    this.owed = owed(head.run, this.checkpointedMs);
    if (head.position === 0) this.listedStatus = statusOf(head.run);
  }

  /** Whether the run needs this replica's attention now or within moments. */
  isBusy(nowMs: number): boolean {
    const { newsSequence, wakeAtMs = Infinity } = this.owed;
    return hasChores(this.owed) || newsSequence > this.announced || wakeAtMs <= nowMs + TIMING.horizonMs;
  }

  carryOut(): void {
    if (this.released || this.context.closed) return;
    const nowMs = this.context.clock.nowMs();
    const offered = this.owed.offers.length;
    const todo = (this.owed = owed(this.head.run, nowMs));
    const { offers, newsSequence, wakeAtMs = Infinity } = todo;
    // A retry that has just fallen due is in no listing.
    if (offers.length > offered) this.listedAt = undefined;
    for (const chore of CHORES) if (todo[chore]) this.begin(chore);
    if (newsSequence > this.announced) this.begin("announce");
    this.cancelTimer?.();
    this.cancelTimer = undefined;
    if (wakeAtMs <= nowMs) this.begin("tick");
    else if (wakeAtMs <= nowMs + TIMING.horizonMs) {
      this.cancelTimer = this.context.host.setTimer(wakeAtMs - nowMs, this.carryOut.bind(this));
    }
    this.chores.offer(this.head.run, this.listedAt === this.head ? [] : offers);
  }

  release(): void {
    this.released = true;
    this.cancelTimer?.();
    this.chores.offer(this.head.run, []);
  }

  /** A chore that fails, or changes nothing, is tried again when the duty is next settled. */
  private begin(chore: Chore): void {
    const running = (this.running ??= new Set());
    if (running.has(chore)) return;
    running.add(chore);
    const { run } = this.head;
    this.chores[chore](run).then(
      () => {
        running.delete(chore);
        if (chore === "announce") this.announced = run.newsSequence;
        if (this.head.run !== run) this.carryOut();
      },
      (error: unknown) => {
        running.delete(chore);
        logFailure(this.context, `a run's ${chore} failed`, run.id)(error);
      },
    );
  }
}
