import { FailureReason, RunStatus } from "@weir/sdk/proto";
import type { Decision } from "../decision.js";
import { Refusal } from "../errors.js";
import type { Limits } from "../limits.js";
import { isFinal, type Run, statusOf, stepOf } from "../run.js";
import { verdictOf } from "../steps/quorum.js";
import { costWith } from "./lease.js";

export interface Cancel {
  readonly kind: "cancel";
  readonly reason: string;
}

export interface Retry {
  readonly kind: "retry";
}

export interface SetBudget {
  readonly kind: "setBudget";
  readonly limits: Limits;
}

function wrongStatus(run: Run, consequence: string): Refusal {
  const status = RunStatus[statusOf(run)].toLowerCase().replaceAll("_", " ");
  return new Refusal("precondition", `run ${run.id} is ${status}, and ${consequence}`);
}

export function requireOpen(run: Run, consequence: string): void {
  if (isFinal(run)) throw wrongStatus(run, consequence);
}

export function cancel(decision: Decision, { reason }: Cancel): void {
  if (statusOf(decision.run) === RunStatus.CANCELLED) return;
  requireOpen(decision.run, "cannot be cancelled");
  decision.emit({ type: "runCancelled", reason });
}

/** Failed items need no second chance if a budget stopped the run and the step can do without them. */
function keepsFailures(run: Run): boolean {
  const { work, end } = run;
  const plan = stepOf(run).task;
  if (!work || !plan || end?.failure?.reason !== FailureReason.BUDGET_EXCEEDED) return false;
  return verdictOf(plan.quorum, work.total, work.succeeded, work.failures.size) !== "missed";
}

export function retry(decision: Decision): void {
  if (statusOf(decision.run) !== RunStatus.FAILED)
    throw wrongStatus(decision.run, "only a failed run can be retried");
  decision.emit({ type: "runRetried", keepsFailures: keepsFailures(decision.run) || undefined });
}

export function setBudget(decision: Decision, command: SetBudget): void {
  requireOpen(decision.run, "its budget cannot change");
  const before = decision.run.limits;
  const limits = { ...before, ...command.limits };
  if (JSON.stringify(limits) === JSON.stringify(before)) return;
  decision.emit({ type: "budgetChanged", limits });
  const lowered = (limits.maxCostUnits ?? Infinity) < (before.maxCostUnits ?? Infinity);
  if (lowered && !decision.ended) decision.breaks("maxCostUnits", costWith(decision.run, 0));
}
