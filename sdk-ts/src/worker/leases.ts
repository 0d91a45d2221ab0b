import { MAX_TIMER_MS } from "../checks.js";
import { inBatches } from "../transport/messages.js";
import type { Attempt } from "./attempt.js";
import type { WorkerCalls } from "./worker-calls.js";

export interface LeaseListener {
  lost(attempt: Attempt): void;
  timedOut(attempt: Attempt): void;
}

/** The leases that a worker holds. One timer serves all their heartbeats and timeouts. */
export class Leases {
  readonly held = new Set<Attempt>();
  private timer: NodeJS.Timeout | undefined;
  private timerAtMs = Infinity;

  constructor(
    private readonly calls: WorkerCalls,
    private readonly listener: LeaseListener,
  ) {}

  add(attempt: Attempt): void {
    this.held.add(attempt);
    this.wakeBy(Math.min(attempt.heartbeatAtMs, attempt.timeoutAtMs));
  }

  clear(): void {
    this.held.clear();
    clearTimeout(this.timer);
  }

  private wakeBy(atMs: number): void {
    if (atMs >= this.timerAtMs) return;
    clearTimeout(this.timer);
    this.timerAtMs = atMs;
    const delayMs = Math.min(Math.max(Math.ceil(atMs - performance.now()), 1), MAX_TIMER_MS);
    this.timer = setTimeout(() => this.tick(), delayMs);
  }

  private tick(): void {
    const nowMs = performance.now();
    const due: Attempt[] = [];
    let nextAtMs = Infinity;
    this.timerAtMs = Infinity;
    for (const attempt of this.held) {
      if (attempt.timeoutAtMs <= nowMs) {
        attempt.timeoutAtMs = Infinity;
        this.listener.timedOut(attempt);
      }
      // Those that are nearly due go along, so that tasks that began at different times share calls.
      if (attempt.heartbeatAtMs <= nowMs + attempt.leaseMs / 6) {
        attempt.heartbeatAtMs = nowMs + attempt.leaseMs / 3;
        due.push(attempt);
      }
      nextAtMs = Math.min(nextAtMs, attempt.heartbeatAtMs, attempt.timeoutAtMs);
    }
    this.wakeBy(nextAtMs);
    for (const batch of inBatches(due, ({ leased }) => leased.token.length)) void this.heartbeat(batch);
  }

  private async heartbeat(attempts: Attempt[]): Promise<void> {
    const tokens = attempts.map(({ leased }) => leased.token);
    const staleTokens = await this.calls.heartbeat(
      tokens,
      Math.max(...attempts.map(({ leaseMs }) => leaseMs)),
    );
    const stale = new Set(staleTokens);
    for (const attempt of attempts.filter((each) => this.held.has(each))) {
      if (stale.has(attempt.leased.token)) {
        this.listener.lost(attempt);
      } else if (!staleTokens) {
        // At the usual pace, a second failure would already cost the lease.
        attempt.heartbeatAtMs = Math.min(attempt.heartbeatAtMs, performance.now() + attempt.leaseMs / 10);
        this.wakeBy(attempt.heartbeatAtMs);
      }
    }
  }
}
