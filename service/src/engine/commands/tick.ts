import type { Decision } from "../decision.js";
import { taskOf } from "../run.js";
import { liveLease } from "../work.js";
import { leaseEnd } from "./lease.js";
import { failAttempt, type LeaseRef } from "./report.js";

/** A lease that looked expired, with how long its heartbeats keep it alive, if they do. */
export interface CheckedLease extends LeaseRef {
  readonly aliveUntilMs: number | undefined;
}

/** Time has passed. A delay needs no more than that: it ends when the run advances. */
export interface Tick {
  readonly kind: "tick";
  readonly leases: readonly CheckedLease[];
}

export function tick(decision: Decision, { leases }: Tick): void {
  const { nowMs } = decision;
  for (const { item, sequence, aliveUntilMs } of leases) {
    const plan = taskOf(decision.run, item);
    const lease = liveLease(decision.run.work, item, sequence);
    if (!plan || !lease || lease.expiresAtMs > nowMs) continue;
    const timedOut = leaseEnd(plan, lease.leasedAtMs, Infinity) <= nowMs;
    if (!timedOut && aliveUntilMs !== undefined && aliveUntilMs > lease.expiresAtMs) {
      const untilMs = leaseEnd(plan, lease.leasedAtMs, aliveUntilMs);
      decision.emit({ type: "leaseExtended", note: true, item, untilMs });
      continue;
    }
    const message = timedOut
      ? `the attempt timed out after ${String(plan.timeoutMs)} ms`
      : `the lease was lost: no result or heartbeat came for ${String(plan.leaseMs)} ms`;
    failAttempt(decision, plan, lease, { message, cost: 0, lost: true });
  }
}
