import type { LeasedTask } from "../engine/commands/lease.js";
import type { Lane } from "./lane.js";

const MAX_TASKS = 1000;
/** A gRPC client reads 4 MiB by default. The rest is for the stale tokens of a report. */
const MAX_BYTES = 4 * 1024 * 1024 - 128 * 1024;

export interface PollRequest {
  readonly namespace: string;
  readonly queue: string;
  readonly workerId: string;
  /** What the worker says that each of its handlers costs. */
  readonly costs: ReadonlyMap<string, number>;
  readonly maxTasks: number;
}

/** One call of a worker that has room for tasks. */
export class Poll {
  readonly tasks: LeasedTask[] = [];
  readonly answer: Promise<LeasedTask[]>;
  /** What is left after the leases that are done or under way. */
  room: number;
  bytes = MAX_BYTES;
  /** It takes no more tasks, and answers once nothing holds it. */
  closed = false;
  claiming = false;
  /** It was to close during a claim. It has to wait for the claim anyway, so it first takes what that brings. */
  closing = false;
  /** The lanes that it has claimed from. */
  readonly claimed = new Set<Lane>();
  /** Commits and claims under way on its behalf. */
  private holds = 0;
  private resolve: ((tasks: LeasedTask[]) => void) | undefined;

  /** A poll that `waits` is offered tasks as they come. Another only takes what is there. */
  constructor(
    readonly request: PollRequest,
    readonly lanes: readonly Lane[],
    readonly waits: boolean,
  ) {
    this.room = Math.min(Math.max(request.maxTasks, 1), MAX_TASKS);
    this.answer = new Promise((resolve) => (this.resolve = resolve));
    for (const lane of lanes) {
      lane.enter();
      if (waits) lane.waiting.add(this);
    }
  }

  takes(bytesEach: number): boolean {
    // A compensation can be larger than a whole answer should be, and then goes alone.
    const fits = this.bytes >= bytesEach || this.bytes === MAX_BYTES;
    return !this.closed && !this.claiming && this.room > 0 && fits;
  }

  hold(): void {
    this.holds++;
  }

  letGo(): void {
    this.holds--;
    if (this.closing || (this.waits ? this.tasks.length > 0 : this.holds === 0)) this.close();
    else this.answerIfDone();
  }

  close(): void {
    this.closing = true;
    if (this.claiming) return;
    if (!this.closed) for (const lane of this.lanes) lane.waiting.delete(this);
    this.closed = true;
    this.answerIfDone();
  }

  private answerIfDone(): void {
    if (!this.closed || this.holds > 0 || !this.resolve) return;
    for (const lane of this.lanes) lane.leave();
    this.resolve(this.tasks);
    this.resolve = undefined;
  }
}
