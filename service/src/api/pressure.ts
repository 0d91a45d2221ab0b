const WINDOW_MS = 1000;
const SATURATED = 0.95;
/** Callers that back off, or that batch, are not refused this often. */
const FLOOD_PER_SECOND = 1000;

/** The time that the replica's thread has spent working and idle, in ms since it started. */
export type ThreadTime = () => { readonly active: number; readonly idle: number };

/** Tells when the replica's one thread is the bottleneck, so that requests queue before admission sees them. */
export class Pressure {
  private since: ReturnType<ThreadTime>;
  private high = false;
  private readonly refusals = new Map<string, number>();
  /** The namespaces whose refusals take much of the thread. */
  readonly flooding = new Set<string>();

  constructor(private readonly threadTime: ThreadTime = () => performance.eventLoopUtilization()) {
    this.since = threadTime();
  }

  /** Asked only about a call that would be refused for it. With a namespace, a refusal counts towards its flood. */
  refuses(namespace: string | undefined): boolean {
    const now = this.threadTime();
    const activeMs = now.active - this.since.active;
    const windowMs = activeMs + now.idle - this.since.idle;
    if (windowMs >= WINDOW_MS) {
      // Refusing is what gives the thread idle time, so that is no sign that the flood is over.
      this.high = activeMs > SATURATED * windowMs || (this.high && windowMs < 2 * WINDOW_MS);
      this.flooding.clear();
      for (const [refused, count] of this.refusals)
        if (1000 * count > FLOOD_PER_SECOND * windowMs) this.flooding.add(refused);
      this.refusals.clear();
      this.since = now;
    }
    if (this.high && namespace) this.refusals.set(namespace, (this.refusals.get(namespace) ?? 0) + 1);
    return this.high;
  }
}
