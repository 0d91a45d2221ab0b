import { RunStatus } from "@weir/sdk/proto";
import type { Decision } from "../decision.js";
import { Refusal } from "../errors.js";
import type { Limits } from "../limits.js";
import { isFinal, type Run, statusOf } from "../run.js";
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

export function retry(decision: Decision): void {
  if (statusOf(decision.run) !== RunStatus.FAILED)
    throw wrongStatus(decision.run, "only a failed run can be retried");
  decision.emit({ type: "runRetried" });
}

export function setBudget(decision: Decision, command: SetBudget): void {
  requireOpen(decision.run, "its budget cannot change");
  const limits = { ...decision.run.limits, ...command.limits };
  if (JSON.stringify(limits) === JSON.stringify(decision.run.limits)) return;
  decision.emit({ type: "budgetChanged", limits });
  if (!decision.ended) decision.breaks("maxCostUnits", costWith(decision.run, 0));
}
