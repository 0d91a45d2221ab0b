import { RunStatus } from "@weir/sdk/proto";
import { owed, type Owed } from "../engine/owed.js";
import { type Run, statusOf } from "../engine/run.js";
import { type Context, logFailure } from "./context.js";
import type { Head } from "./head.js";
import { TIMING } from "./timing.js";

/** The ways to carry out what a run owes. Each is safe to do twice, on any replica. */
export interface Chores {
  createChildren(run: Run): Promise<void>;
  look(run: Run): Promise<void>;
  announce(run: Run): Promise<void>;
  tick(run: Run): Promise<void>;
  offer(run: Run, offer: Owed["offer"]): void;
}

type Chore = Exclude<keyof Chores, "offer">;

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
    const { children, look, newsSequence, wakeAtMs = Infinity } = this.owed;
    return children || look || newsSequence > this.announced || wakeAtMs <= nowMs + TIMING.horizonMs;
  }

  carryOut(): void {
    if (this.released || this.context.closed) return;
    const nowMs = this.context.clock.nowMs();
    const {
      offer,
      children,
      look,
      newsSequence,
      wakeAtMs = Infinity,
    } = (this.owed = owed(this.head.run, nowMs));
    if (children) this.begin("createChildren");
    if (look) this.begin("look");
    if (newsSequence > this.announced) this.begin("announce");
    this.cancelTimer?.();
    this.cancelTimer = undefined;
    if (wakeAtMs <= nowMs) this.begin("tick");
    else if (wakeAtMs <= nowMs + TIMING.horizonMs) {
      this.cancelTimer = this.context.host.setTimer(wakeAtMs - nowMs, this.carryOut.bind(this));
    }
    this.chores.offer(this.head.run, this.listedAt === this.head ? undefined : offer);
  }

  release(): void {
    this.released = true;
    this.cancelTimer?.();
    this.chores.offer(this.head.run, undefined);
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
