import { type LeaseRef, pastAttempt, revokedLeases } from "../model/attempts.js";
import type { Decision } from "../model/decision.js";
import { liveLease, timeoutOf } from "../model/progress/work.js";
import { type Run, taskOf } from "../model/run.js";
import { type LastStream, loseAttempt } from "./fail-attempt.js";
import { settleSteps } from "./settle-steps.js";

/** A lease that looked expired, with how long its heartbeats keep it alive, if they do. */
export interface CheckedLease extends LeaseRef, LastStream {
  readonly aliveUntilMs: number | undefined;
}

/** Time has passed. A delay needs no more than that: it ends when the run advances. */
export interface Tick {
  readonly kind: "tick";
  readonly leases: readonly CheckedLease[];
}

/** How long a heartbeat extends this lease, live or revoked. Undefined if it is neither. */
export function leaseMsOf(run: Run, { item, sequence }: LeaseRef): number | undefined {
  return liveLease(run.progress.work, item, sequence)
    ? taskOf(run, item)?.leaseMs
    : pastAttempt(run, item, sequence)?.lease?.leaseMs;
}

/** The leases, live or revoked, that have expired unless heartbeats say otherwise. */
export function expiredLeases(run: Run, nowMs: number, most: number): LeaseRef[] {
  const expired: LeaseRef[] = [];
  for (const leases of [run.progress.work?.expiries.values() ?? [], revokedLeases(run)]) {
    for (const { item, sequence, expiresAtMs } of leases) {
      if (expiresAtMs > nowMs || expired.length >= most) break;
      expired.push({ item, sequence });
    }
  }
  return expired;
}

function checkLive(decision: Decision, checked: CheckedLease): void {
  const { item, sequence, aliveUntilMs } = checked;
  const { run, nowMs } = decision;
  const plan = taskOf(run, item);
  const lease = liveLease(run.progress.work, item, sequence);
  if (!plan || !lease || lease.expiresAtMs > nowMs) return;
  const timedOut = timeoutOf(plan, lease) <= nowMs || undefined;
  if (!timedOut && aliveUntilMs !== undefined && aliveUntilMs > lease.expiresAtMs) {
    const untilMs = Math.min(aliveUntilMs, timeoutOf(plan, lease));
    decision.emit({ type: "leaseExtended", note: true, item, untilMs });
  } else if (lease.unconfirmed) {
    decision.emit({ type: "taskReleased", item, cost: lease.charged ?? 0, retryAtMs: nowMs, lost: true });
  } else {
    loseAttempt(decision, plan, lease, timedOut, checked);
  }
}

function checkRevoked(decision: Decision, { item, sequence, aliveUntilMs = 0 }: CheckedLease): void {
  const lease = pastAttempt(decision.run, item, sequence)?.lease;
  if (!lease || lease.expiresAtMs > decision.nowMs) return;
  const aliveMs = Math.min(aliveUntilMs, lease.endsByMs);
  const untilMs = aliveMs > lease.expiresAtMs ? aliveMs : undefined;
  decision.emit({ type: "revocationChecked", note: true, lease: sequence, untilMs });
}

export function tick(decision: Decision, { leases }: Tick): void {
  for (const lease of leases) {
    checkLive(decision, lease);
    checkRevoked(decision, lease);
    settleSteps(decision, lease, true);
  }
}
