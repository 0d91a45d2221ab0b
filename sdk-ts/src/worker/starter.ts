import type { Attempt } from "./attempt.js";
import { LATE_MS } from "./window.js";

/** A task that has waited this long for the processor is better off with another worker. */
const RELEASE_AFTER_MS = 1000;
/** After so long at starting handlers, the worker stops to send their results. */
const SLICE_MS = 10;
const ALONE_WITHIN_MS = 300_000;
const STARTS_PER_CONFIRMATION = 8;

export interface StarterListener {
  begin(attempt: Attempt): void;
  release(attempt: Attempt): void;
  /** Asks the service whether the attempt may begin. */
  confirm(attempt: Attempt): void;
  /** Handlers are keeping others from beginning. */
  late(): void;
  /** It has begun all that it can for now. With `prompt`, no task is left waiting for the processor. */
  rested(prompt: boolean): void;
}

/** Decides when each of a worker's tasks begins. */
export class Starter {
  /** In the order in which they began. */
  readonly running = new Set<Attempt>();
  /** The suspect for which every other task makes way. */
  alone: Attempt | undefined;
  private readonly waiting = new Set<Attempt>();
  /** Those that have asked to begin, and have not yet begun. */
  private readonly asked = new Set<Attempt>();
  /** The suspects that have asked or begun. */
  private readonly suspects = new Set<Attempt>();
  private aloneSinceMs = 0;
  private confirmedStarts = 0;
  private scheduled = false;
  private closed = false;

  constructor(
    private readonly concurrency: number,
    private readonly listener: StarterListener,
  ) {}

  add(attempt: Attempt): void {
    this.waiting.add(attempt);
    if (attempt.leased.suspicion?.alone && !this.alone)
      [this.alone, this.aloneSinceMs] = [attempt, performance.now()];
    this.schedule();
  }

  /** Hands the task back, unless it has begun. */
  withdraw(attempt: Attempt): boolean {
    if (!this.waiting.has(attempt)) return false;
    this.remove(attempt);
    this.listener.release(attempt);
    return true;
  }

  remove(attempt: Attempt): void {
    if (!this.running.delete(attempt)) this.waiting.delete(attempt);
    if (attempt.leased.confirmStart) for (const set of [this.asked, this.suspects]) set.delete(attempt);
    if (this.alone === attempt) this.alone = undefined;
    this.schedule();
  }

  /** From now on, every task that has not begun is handed back. */
  close(): void {
    this.closed = true;
    this.startSome();
  }

  schedule(): void {
    if (this.scheduled || this.waiting.size === 0) return;
    this.scheduled = true;
    // The rest of what has arrived is read first, since it may say that a task is stale.
    setImmediate(() => this.startSome());
  }

  private startSome(): void {
    const { listener } = this;
    const sliceFromMs = performance.now();
    this.scheduled = true;
    for (const attempt of this.waiting) {
      const nowMs = performance.now();
      const waitedMs = nowMs - attempt.readyAtMs;
      if (nowMs - sliceFromMs >= SLICE_MS) {
        listener.rested(false);
        // A timer, unlike an immediate, lets the results reach the socket before the next handler blocks.
        setTimeout(() => this.startSome(), 1);
        return;
      }
      if (this.closed || (this.alone ?? attempt) !== attempt) this.withdraw(attempt);
      else if (!this.isCleared(attempt, nowMs)) attempt.readyAtMs = nowMs;
      else {
        if (waitedMs >= LATE_MS) listener.late();
        if (waitedMs >= RELEASE_AFTER_MS) this.withdraw(attempt);
        else if (this.running.size < this.concurrency) this.begin(attempt);
      }
    }
    this.scheduled = false;
    listener.rested(true);
  }

  /** Whether nothing but the worker's own load keeps the attempt from beginning. It asks the service if need be. */
  private isCleared(attempt: Attempt, nowMs: number): boolean {
    if (attempt.confirmed || this.asked.has(attempt)) return attempt.confirmed;
    // A crash then finds few tasks that count as begun and were not.
    const mayAsk = this.asked.size <= this.confirmedStarts / STARTS_PER_CONFIRMATION;
    if (!mayAsk || this.running.size + this.asked.size >= this.concurrency) return false;
    if (attempt === this.alone && this.running.size > 0 && nowMs - this.aloneSinceMs < ALONE_WITHIN_MS)
      return false;
    if (attempt.leased.suspicion) {
      const isFull = ({ leased }: Attempt): boolean =>
        (leased.suspicion?.maxSuspects ?? 1) <= this.suspects.size;
      if ([attempt, ...this.suspects].some(isFull)) return false;
      this.suspects.add(attempt);
    }
    this.asked.add(attempt);
    this.listener.confirm(attempt);
    return false;
  }

  private begin(attempt: Attempt): void {
    this.waiting.delete(attempt);
    this.running.add(attempt);
    if (this.asked.delete(attempt)) this.confirmedStarts++;
    this.listener.begin(attempt);
  }
}
