import type { Decision } from "../decision.js";
import { exceeded } from "../limits.js";
import { heldBackBy, type Need, sharedLedgers, takePermits } from "../permits/claims.js";
import { countsTreeCost, treeLedger } from "../permits/tree-budget.js";
import { type Failure, type Run, stepOf, taskOf } from "../run.js";
import type { TaskPlan } from "../steps/task-plan.js";
import { nextAttempt } from "../work.js";

/** More than a leased task takes on the wire besides its state and item. */
export const TASK_OVERHEAD_BYTES = 800;
const MAX_TASK_BYTES = 3.5 * 1024 * 1024;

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
  /** Says which ledgers have a shared limit. Unset where the namespace has none. */
  readonly limited?: ((ledger: string) => boolean) | undefined;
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
  readonly traceparent: string | undefined;
}

/** When a lease ends unless it is extended past `untilMs`. The timeout bounds it, heartbeats or not. */
export function leaseEnd(plan: TaskPlan, leasedAtMs: number, untilMs: number): number {
  return Math.min(untilMs, leasedAtMs + (plan.timeoutMs ?? Infinity));
}

export function costWith(run: Run, cost: number): number {
  return run.costUnits + (run.work?.reservedCost ?? 0) + cost;
}

/** The failure that one more task of this cost would cause. A compensation is always affordable. */
export function overspend(run: Run, cost: number): Failure | undefined {
  return run.undo.ending ? undefined : exceeded(run.limits, "maxCostUnits", costWith(run, cost));
}

/** Whether a task will most likely not fit the budget until some in flight have ended. */
export function awaitsRoom(run: Run, plan: TaskPlan | undefined): boolean {
  const { work } = run;
  return !!work && work.leases.size > 0 && !!overspend(run, plan?.costUnits ?? work.lastCost);
}

/** What the step being undone merged, unless no answer to a poll could carry it together with the state. */
export function undoItemOf({ undo, state }: Run): string {
  const merged = undo.current?.merged ?? "";
  return merged && state.bytes + Buffer.byteLength(merged) <= MAX_TASK_BYTES ? merged : "";
}

function needsOf(run: Run, plan: TaskPlan, cost: number, { limited }: LeaseTasks): Need[] {
  const shared = limited ? sharedLedgers(run, plan).filter(limited) : [];
  const needs = shared.map((ledger) => ({ ledger, each: { tasks: 1, cost, runs: 0 } }));
  if (cost > 0 && countsTreeCost(run))
    needs.unshift({ ledger: treeLedger(run), each: { tasks: 0, cost, runs: 0 } });
  return needs;
}

/** The admission gate: the step's concurrency, then the run's budget, then the limits that span runs. */
export function lease(decision: Decision, command: LeaseTasks): LeasedTask[] {
  const { nowMs, run: before } = decision;
  const { id: runId, visit, state: whole, origin } = before;
  const { name: step, tasks: plans } = stepOf(before);
  const serves = (item: number): boolean => {
    const plan = taskOf(before, item);
    return (
      plan?.handler === command.handler && plan.queue === command.queue && !heldBackBy(decision.run, plan)
    );
  };
  if (before.end || before.paused || (!plans && !serves(0))) return [];

  const tasks: LeasedTask[] = [];
  for (let room = command.maxBytes, permits = 0; tasks.length < command.maxTasks; permits--) {
    const { run } = decision;
    const { work } = run;
    const next =
      work && nextAttempt(work, nowMs, (item) => !plans || (serves(item) && !awaitsRoom(run, plans[item])));
    const plan = next && taskOf(run, next.item);
    if (!plan || work.leases.size >= plan.maxConcurrency) break;
    const cost = plan.costUnits ?? Math.max(1, command.declaredCost);
    const failure = overspend(run, cost);
    if (failure) {
      // Those in flight may yet fail, or cost less than they reserved.
      if (work.leases.size === 0) decision.fail(failure);
      // The offer was made for a cheaper worker, and would keep bringing this one back.
      else if (cost > work.lastCost) decision.emit({ type: "leaseDeferred", note: true, cost });
      break;
    }
    const { item, attempt } = next;
    const state = plan.itemsKey ? whole.without(plan.itemsKey) : whole;
    const itemJson = (plan.itemsKey ? whole.items(plan.itemsKey)?.[item] : undoItemOf(run)) ?? "";
    const bytes = TASK_OVERHEAD_BYTES + state.bytes + Buffer.byteLength(itemJson);
    if ((room -= bytes) < 0) break;
    if (permits <= 0) {
      const open = Math.min(
        work.total - work.fresh + work.retries.size,
        plan.maxConcurrency - work.leases.size,
      );
      const count = plans ? 1 : Math.min(open, command.maxTasks - tasks.length);
      if ((permits = takePermits(decision, needsOf(run, plan, cost, command), count)) === 0) break;
    }
    const untilMs = leaseEnd(plan, nowMs, nowMs + plan.leaseMs);
    decision.emit({ type: "taskLeased", item, attempt, worker: command.workerId, cost, untilMs });
    const { sequence } = decision.run;
    const { traceparent } = origin;
    tasks.push({
      runId,
      step,
      plan,
      visit,
      sequence,
      item,
      attempt,
      stateJson: state.json,
      itemJson,
      bytes,
      traceparent,
    });
  }
  return tasks;
}
