import { FailureReason, RunStatus } from "@weir/sdk/proto";
import type { BudgetLimits } from "../model/budget.js";
import { reservedCost } from "../model/cost.js";
import type { Decision } from "../model/decision.js";
import { verdictOf } from "../model/quorum.js";
import { isFinal, type Run, statusOf, stepOf } from "../model/run.js";
import { Refusal } from "../support/errors.js";

const TREE_LIMITS = ["maxTreeCostUnits", "maxTreeRuns"] as const;

export interface Cancel {
  readonly kind: "cancel";
  readonly reason: string;
  readonly cascade?: boolean;
  /** Set by a parent: only a run that it started is cancelled, and nothing is refused. */
  readonly parentId?: string;
}

export interface Retry {
  readonly kind: "retry";
  readonly retryId?: string;
}

export interface Pause {
  readonly kind: "pause";
  readonly paused: boolean;
}

export interface SetBudget {
  readonly kind: "setBudget";
  readonly limits: BudgetLimits;
}

export function wrongStatus(run: Run, consequence: string): Refusal {
  const status = RunStatus[statusOf(run)].toLowerCase().replaceAll("_", " ");
  return new Refusal("precondition", `run ${run.id} is ${status}, and ${consequence}`);
}

export function requireOpen(run: Run, consequence: string): void {
  if (isFinal(run) || run.undo.ending) throw wrongStatus(run, consequence);
}

export function cancel(decision: Decision, { reason, cascade, parentId }: Cancel): void {
  const { run } = decision;
  if (parentId !== undefined && run.origin.parent?.id !== parentId) return;
  // A child that failed keeps its failure, unless the whole tree is to go.
  if (parentId !== undefined && run.end && !cascade) return;
  if (cascade && (run.family.children.maxKey() ?? 0) > run.family.cascadedAt)
    decision.emit({ type: "cancelsOwed", note: true, reason, cascade });
  if (!isFinal(run) && !run.undo.ending) decision.stop({ reason }, true);
  else if (statusOf(run) === RunStatus.COMPLETED && !cascade && parentId === undefined)
    throw wrongStatus(run, "cannot be cancelled");
}

export function pause(decision: Decision, { paused }: Pause): void {
  if (paused && decision.run.end) throw wrongStatus(decision.run, "only a live run can be paused");
  if (paused !== decision.run.paused) decision.emit({ type: paused ? "runPaused" : "runResumed" });
}

/** Failed items need no second chance if a budget stopped the run and the step can do without them. */
function keepsFailures(run: Run): boolean {
  const { end } = run;
  const { work } = run.progress;
  const plan = stepOf(run).task;
  if (!work || !plan || end?.failure?.reason !== FailureReason.BUDGET_EXCEEDED) return false;
  return verdictOf(plan.quorum, work.total, work.succeeded, work.failures.size) !== "missed";
}

export function retry(decision: Decision, { retryId = "" }: Retry): void {
  if (decision.run.inbox.callIds.has(retryId)) return;
  if (decision.run.end && decision.run.undo.failed.size > 0) {
    decision.undoAgain({ retriesFailed: true, id: retryId || undefined });
    return;
  }
  if (decision.run.undo.ending)
    throw wrongStatus(decision.run, "its failed compensations can be tried again once it has ended");
  if (statusOf(decision.run) !== RunStatus.FAILED)
    throw wrongStatus(decision.run, "only a failed run can be retried");
  if (decision.run.undo.stoppedAt !== undefined)
    throw wrongStatus(decision.run, "its steps were undone; dispatch a new run");
  decision.emit({
    type: "runRetried",
    keepsFailures: keepsFailures(decision.run) || undefined,
    id: retryId || undefined,
  });
}

export function setBudget(decision: Decision, command: SetBudget): void {
  requireOpen(decision.run, "its budget cannot change");
  const before = decision.run.budget;
  const limits = { ...before, ...command.limits };
  if (JSON.stringify(limits) === JSON.stringify(before)) return;
  const addsTreeLimit = TREE_LIMITS.some(
    (limit) => before[limit] === undefined && limits[limit] !== undefined,
  );
  if (addsTreeLimit && decision.run.family.children.size > 0) {
    throw new Refusal(
      "precondition",
      "a run that has started others can change a tree limit, but not add one",
    );
  }
  decision.emit({ type: "budgetChanged", limits });
  const lowered = (limits.maxCostUnits ?? Infinity) < (before.maxCostUnits ?? Infinity);
  if (lowered && !decision.ended)
    decision.breaks("maxCostUnits", decision.run.usage.costUnits + reservedCost(decision.run));
}
