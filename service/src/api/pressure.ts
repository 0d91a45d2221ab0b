const WINDOW_MS = 1000;
const SATURATED = 0.95;

/** The time that the replica's thread has spent working and idle, in ms since it started. */
export type ThreadTime = () => { readonly active: number; readonly idle: number };

/** Tells when the replica's one thread is the bottleneck, so that requests queue before admission sees them. */
export class Pressure {
  private since: ReturnType<ThreadTime>;
  private high = false;

  constructor(private readonly threadTime: ThreadTime = () => performance.eventLoopUtilization()) {
    this.since = threadTime();
  }

  /** Asked only about a call that would be refused for it. */
  refuses(): boolean {
    const now = this.threadTime();
    const activeMs = now.active - this.since.active;
    const windowMs = activeMs + now.idle - this.since.idle;
    if (windowMs >= WINDOW_MS) {
      // Refusing is what gives the thread idle time, so that is no sign that the flood is over.
      this.high = activeMs > SATURATED * windowMs || (this.high && windowMs < 2 * WINDOW_MS);
      this.since = now;
    }
    return this.high;
  }
}
