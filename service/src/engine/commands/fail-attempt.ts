import type { Decision } from "../model/decision.js";
import type { EventOf } from "../model/events.js";
import type { TaskPlan } from "../model/plan.js";
import type { Lease } from "../model/progress/work.js";
import type { Run } from "../model/run.js";
import { suspicionAfter } from "../model/suspects.js";

/** What is known of the stream that last held a lease. */
export interface LastStream {
  /** How many tasks its worker had. */
  readonly peers?: number | undefined;
  /** It broke off, and no other has taken the lease over. */
  readonly broken?: boolean | undefined;
}

type How = Omit<EventOf<"taskFailed">, "type" | "item" | "attempt" | "retryAtMs">;

/** Spreads retries over the upper half of the backoff, by a hash in place of randomness. */
function backoffMs(run: Run, plan: TaskPlan, { attempt, forgiven = 0, sequence }: Lease): number {
  const fullMs = Math.min(
    plan.maxBackoffMs,
    plan.initialBackoffMs * 2 ** Math.min(attempt - forgiven - 1, 40),
  );
  const noise = Math.imul(parseInt(run.id.slice(0, 8), 16) + sequence, 0x9e3779b1) >>> 0;
  return Math.round(fullMs * (1 - noise / 2 ** 33));
}

function isLast({ run, nowMs }: Decision, plan: TaskPlan, lease: Lease, how: How): boolean {
  if (how.suspicion && !lease.suspicion?.alone) return false;
  // A task that kills a worker on its own has its earlier losses to answer for as well.
  const attempts = lease.attempt - (lease.forgiven ?? 0) - (how.suspicion ? 0 : (lease.losses ?? 0));
  const triedForMs = nowMs - (run.progress.work?.firstFailureMs ?? nowMs);
  return attempts >= plan.maxAttempts || triedForMs >= (plan.retryForMs ?? Infinity);
}

export function failAttempt(
  decision: Decision,
  plan: TaskPlan,
  lease: Lease,
  how: How,
  permanent = false,
): void {
  const { item, attempt } = lease;
  const last = permanent || isLast(decision, plan, lease, how);
  const retryAtMs = last ? undefined : decision.nowMs + backoffMs(decision.run, plan, lease);
  decision.emit({ type: "taskFailed", item, attempt, ...how, retryAtMs });
}

/** Ends an attempt without a result. */
export function loseAttempt(
  decision: Decision,
  plan: TaskPlan,
  lease: Lease,
  timedOut: true | undefined,
  { peers = 0, broken }: LastStream = {},
): void {
  // A timeout that is shorter than the lease strikes first, even when the worker has died.
  const withWorker = lease.peers !== undefined && (!timedOut || broken) && plan.maxAttempts > 1;
  const suspicion = withWorker ? suspicionAfter(plan, lease, Math.max(peers, lease.peers)) : undefined;
  const what = timedOut
    ? `the attempt timed out after ${String(plan.timeoutMs)} ms`
    : `the lease was lost: no result or heartbeat came for ${String(plan.leaseMs)} ms`;
  const message =
    withWorker && lease.suspicion?.alone
      ? `${what}; it ran alone, so it may be what kills its workers`
      : what;
  const cost = lease.charged ?? 0;
  failAttempt(decision, plan, lease, { message, cost, lost: true, timedOut, interrupted: true, suspicion });
}
