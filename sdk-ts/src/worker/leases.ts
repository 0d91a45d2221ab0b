import { MAX_TIMER_MS } from "../checks.js";
import type { WeirError } from "../errors.js";
import type { Attempt } from "./attempt.js";

export interface LeaseListener {
  heartbeat(attempt: Attempt): void;
  abort(attempt: Attempt, reason: WeirError): void;
}

/**
 * The attempts that a worker has yet to report, those that were revoked or timed out included: heartbeats tell
 * the service that their handlers still run. One timer serves all heartbeats and timeouts.
 */
export class Leases {
  /** By token. */
  readonly held = new Map<string, Attempt>();
  private timer: NodeJS.Timeout | undefined;
  private timerAtMs = Infinity;

  constructor(private readonly listener: LeaseListener) {}

  add(attempt: Attempt): void {
    this.held.set(attempt.leased.token, attempt);
    this.wakeBy(attempt.heartbeatAtMs);
  }

  began(attempt: Attempt): void {
    attempt.timeoutAtMs = attempt.beganAtMs + attempt.timeoutMs;
    this.wakeBy(attempt.timeoutAtMs);
  }

  private wakeBy(atMs: number): void {
    if (atMs >= this.timerAtMs) return;
    clearTimeout(this.timer);
    this.timerAtMs = atMs;
    const delayMs = Math.min(Math.max(Math.ceil(atMs - performance.now()), 1), MAX_TIMER_MS);
    this.timer = setTimeout(() => this.tick(), delayMs).unref();
  }

  private tick(): void {
    const nowMs = performance.now();
    let nextAtMs = Infinity;
    this.timerAtMs = Infinity;
    for (const attempt of this.held.values()) {
      if (attempt.timeoutAtMs <= nowMs) {
        attempt.timeoutAtMs = Infinity;
        this.listener.abort(attempt, attempt.timeoutError);
      }
      // Those that are nearly due go along, so that tasks that began at different times share requests.
      if (attempt.heartbeatAtMs <= nowMs + attempt.leaseMs / 6) {
        attempt.heartbeatAtMs = nowMs + attempt.leaseMs / 3;
        if (!attempt.result) this.listener.heartbeat(attempt);
      }
      nextAtMs = Math.min(nextAtMs, attempt.heartbeatAtMs, attempt.timeoutAtMs);
    }
    this.wakeBy(nextAtMs);
  }
}
