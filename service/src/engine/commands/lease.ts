import type { Decision } from "../decision.js";
import { exceeded } from "../limits.js";
import { type Run, stepOf } from "../run.js";
import type { TaskPlan } from "../steps/task-plan.js";
import { nextAttempt } from "../work.js";

/** More than a leased task takes on the wire besides its state and item. */
export const TASK_OVERHEAD_BYTES = 800;

/** A worker has room for tasks. Every lease passes through here. */
export interface LeaseTasks {
  readonly kind: "lease";
  readonly queue: string;
  readonly handler: string;
  /** What the worker says that its handler costs. 0 means 1. */
  readonly declaredCost: number;
  readonly workerId: string;
  readonly maxTasks: number;
  readonly maxBytes: number;
}

export interface LeasedTask {
  readonly runId: string;
  readonly step: string;
  readonly plan: TaskPlan;
  readonly visit: number;
  readonly sequence: number;
  readonly item: number;
  readonly attempt: number;
  readonly stateJson: string;
  readonly itemJson: string;
  readonly bytes: number;
}

/** When a lease ends unless it is extended past `untilMs`. The timeout bounds it, heartbeats or not. */
export function leaseEnd(plan: TaskPlan, leasedAtMs: number, untilMs: number): number {
  return Math.min(untilMs, leasedAtMs + (plan.timeoutMs ?? Infinity));
}

export function costWith(run: Run, cost: number): number {
  return run.costUnits + (run.work?.reservedCost ?? 0) + cost;
}

export function lease(decision: Decision, command: LeaseTasks): LeasedTask[] {
  const { id: runId, visit, state: whole } = decision.run;
  const { name: step, task: plan } = stepOf(decision.run);
  if (plan?.handler !== command.handler || plan.queue !== command.queue) return [];
  const cost = plan.costUnits ?? Math.max(1, command.declaredCost);
  const state = plan.itemsKey ? whole.without(plan.itemsKey) : whole;
  const items = plan.itemsKey ? whole.items(plan.itemsKey) : undefined;
  const { nowMs } = decision;
  const untilMs = leaseEnd(plan, nowMs, nowMs + plan.leaseMs);

  const tasks: LeasedTask[] = [];
  for (let room = command.maxBytes; tasks.length < command.maxTasks;) {
    const { work, end, limits } = decision.run;
    const next = work && !end && work.leases.size < plan.maxConcurrency && nextAttempt(work, nowMs);
    if (!next) break;
    const overspend = exceeded(limits, "maxCostUnits", costWith(decision.run, cost));
    if (overspend) {
      // Those in flight may yet fail, or cost less than they reserved.
      if (work.leases.size === 0) decision.fail(overspend);
      // The offer was made for a cheaper worker, and would keep bringing this one back.
      else if (cost > work.lastCost) decision.emit({ type: "leaseDeferred", note: true, cost });
      break;
    }
    const { item, attempt } = next;
    const itemJson = items?.[item] ?? "";
    const bytes = TASK_OVERHEAD_BYTES + state.bytes + Buffer.byteLength(itemJson);
    if ((room -= bytes) < 0) break;
    decision.emit({ type: "taskLeased", item, attempt, worker: command.workerId, cost, untilMs });
    const { sequence } = decision.run;
    tasks.push({ runId, step, plan, visit, sequence, item, attempt, stateJson: state.json, itemJson, bytes });
  }
  return tasks;
}
