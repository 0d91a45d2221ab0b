import { MAX_TIMER_MS } from "../checks.js";
import { WeirError } from "../errors.js";
import { inBatches } from "../transport/messages.js";
import type { Attempt } from "./attempt.js";
import type { WorkerCalls } from "./worker-calls.js";

/**
 * The attempts that a worker has yet to report, those that were revoked or timed out included: heartbeats tell
 * the service that their handlers still run. One timer serves all heartbeats and timeouts.
 */
export class Leases {
  readonly held = new Set<Attempt>();
  private timer: NodeJS.Timeout | undefined;
  private timerAtMs = Infinity;

  constructor(private readonly calls: WorkerCalls) {}

  add(attempt: Attempt): void {
    this.held.add(attempt);
    this.wakeBy(Math.min(attempt.heartbeatAtMs, attempt.timeoutAtMs));
  }

  clear(): void {
    this.held.clear();
    clearTimeout(this.timer);
  }

  /** Says whether the service took the costs. One may break a budget, so its handler asks whether to go on. */
  async sendCosts(attempts: Attempt[]): Promise<boolean> {
    const costs = attempts.map(({ leased, costUnits }) => ({ token: leased.token, costUnits }));
    const running = attempts.filter(({ settled }) => !settled);
    const staleTokens = await this.calls.sendCosts(costs, tokensOf(running));
    if (!staleTokens) return false;
    attempts.forEach((attempt, index) => attempt.noteCostSent(costs[index]?.costUnits));
    abortStale(running, staleTokens);
    return true;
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
        attempt.abort(
          new WeirError("deadline_exceeded", `the attempt timed out after ${attempt.timeoutMs} ms`),
        );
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
    const usefulForMs = Math.max(...attempts.map(({ leaseMs }) => leaseMs));
    const staleTokens = await this.calls.heartbeat(tokensOf(attempts), usefulForMs);
    if (staleTokens) return abortStale(attempts, staleTokens);
    for (const attempt of attempts.filter((each) => this.held.has(each))) {
      // At the usual pace, a second failure would already cost the lease.
      attempt.heartbeatAtMs = Math.min(attempt.heartbeatAtMs, performance.now() + attempt.leaseMs / 10);
      this.wakeBy(attempt.heartbeatAtMs);
    }
  }
}

function tokensOf(attempts: Attempt[]): string[] {
  return attempts.map(({ leased }) => leased.token);
}

function abortStale(attempts: Attempt[], staleTokens: string[]): void {
  const stale = new Set(staleTokens);
  for (const attempt of attempts) {
    if (stale.has(attempt.leased.token)) attempt.abort(new WeirError("aborted", "the task's lease was lost"));
  }
}
