import { pastAttempt, revokedLeases } from "../attempts.js";
import type { Decision } from "../decision.js";
import { type Run, taskOf } from "../run.js";
import { liveLease } from "../work.js";
import { type Holder, loseAttempt } from "./fail-attempt.js";
import { leaseEnd } from "./lease.js";
import type { LeaseRef } from "./report.js";

/** A lease that looked expired, with how long its heartbeats keep it alive, if they do. */
export interface CheckedLease extends LeaseRef, Holder {
  readonly aliveUntilMs: number | undefined;
}

/** Time has passed. A delay needs no more than that: it ends when the run advances. */
export interface Tick {
  readonly kind: "tick";
  readonly leases: readonly CheckedLease[];
}

/** How long a heartbeat extends this lease, live or revoked. Undefined if it is neither. */
export function leaseMsOf(run: Run, { item, sequence }: LeaseRef): number | undefined {
  return liveLease(run.work, item, sequence)
    ? taskOf(run, item)?.leaseMs
    : pastAttempt(run, item, sequence)?.lease?.leaseMs;
}

/** The leases, live or revoked, that have expired unless heartbeats say otherwise. */
export function expiredLeases(run: Run, nowMs: number, most: number): LeaseRef[] {
  const expired: LeaseRef[] = [];
  for (const leases of [run.work?.expiries.values() ?? [], revokedLeases(run)]) {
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
  const lease = liveLease(run.work, item, sequence);
  if (!plan || !lease || lease.expiresAtMs > nowMs) return;
  const timedOut = leaseEnd(plan, lease.leasedAtMs, Infinity) <= nowMs || undefined;
  if (!timedOut && aliveUntilMs !== undefined && aliveUntilMs > lease.expiresAtMs) {
    const untilMs = leaseEnd(plan, lease.leasedAtMs, aliveUntilMs);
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
  }
}
