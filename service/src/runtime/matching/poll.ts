import type { LeasedTask } from "../../engine/commands/lease.js";
import type { Matcher } from "./matcher.js";
import { MAX_ANSWER_BYTES, type Reservation, type Taker, type TaskKind, type WorkerSpec } from "./taker.js";
import type { Seat } from "./task-queue.js";

const MAX_TASKS = 1000;

export interface PollRequest extends WorkerSpec {
  readonly maxTasks: number;
}

/** One call of a worker that has room for tasks. It answers as soon as it has any. */
export class Poll implements Taker {
  readonly answer: Promise<LeasedTask[]>;
  busy = 0;
  private readonly tasks: LeasedTask[] = [];
  private readonly seat: Seat;
  private bytes = MAX_ANSWER_BYTES;
  private waits = true;
  private closed = false;
  /** Commits that are under way on its behalf. */
  private holds = 0;
  private resolve: ((tasks: LeasedTask[]) => void) | undefined;

  constructor(
    matcher: Matcher,
    readonly worker: PollRequest,
  ) {
    this.answer = new Promise((resolve) => (this.resolve = resolve));
    this.seat = matcher.seat(this);
    this.seat.wake();
  }

  roomFor({ bytesEach }: TaskKind): number {
    // A compensation can be larger than a whole answer should be, and then goes alone.
    const fits = this.bytes >= bytesEach || this.bytes === MAX_ANSWER_BYTES;
    return fits && !this.closed ? Math.min(Math.max(this.worker.maxTasks, 1), MAX_TASKS) - this.busy : 0;
  }

  reserve(_runId: string, { bytesEach }: TaskKind, count: number): Reservation {
    const maxBytes = Math.max(bytesEach, Math.min(this.bytes, count * bytesEach));
    this.busy += count;
    this.bytes -= maxBytes;
    this.hold();
    const settle = (tasks: readonly LeasedTask[]): void => {
      this.busy -= count - tasks.length;
      this.bytes += tasks.reduce((unused, { bytes }) => unused - bytes, maxBytes);
      this.tasks.push(...tasks);
      this.letGo();
    };
    return { maxBytes, settle };
  }

  hold(): void {
    this.holds++;
  }

  letGo(): void {
    this.holds--;
    if (this.closed || this.tasks.length > 0) this.close();
    else this.look();
  }

  /** From now on it takes only what is there. */
  stopWaiting(): void {
    this.waits = false;
    this.look();
  }

  close(): void {
    this.closed = true;
    this.seat.leave();
    if (this.holds === 0) this.resolve?.(this.tasks);
  }

  private look(): void {
    if (this.closed) return;
    this.seat.wake();
    if (!this.waits) this.seat.onceServed(() => this.holds === 0 && this.close());
  }
}
