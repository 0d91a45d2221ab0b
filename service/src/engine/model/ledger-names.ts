import { CEILINGS } from "../support/ceilings.js";
import { aboveCeiling, type BudgetLimits, exceeded } from "./budget.js";
import { ledgerName } from "./permits.js";
import { groupValueOf, type TaskPlan } from "./plan.js";
import { type Failure, rootIdOf, type Run } from "./run.js";

export function treeLedger(run: Run): string {
  return ledgerName({ kind: "tree", name: rootIdOf(run), value: "" });
}

export function hasTreeLimit({ budget: limits }: Run): boolean {
  return limits.maxTreeCostUnits !== undefined || limits.maxTreeRuns !== undefined;
}

/** Whether the runs that it starts count towards a tree beyond its own sight. */
export function usesTree(run: Run): boolean {
  return run.origin.parent !== undefined || hasTreeLimit(run);
}

/** Only then do its tasks need the tree's permits. */
export function countsTreeCost({ budget: limits, origin }: Run): boolean {
  return limits.maxTreeCostUnits !== undefined || origin.parent?.countsCost === true;
}

/** The runs whose tree limits cover this one. The root always does, for the sake of the ceiling. */
export function accountsOf(run: Run): readonly string[] {
  const above = run.origin.parent?.accounts ?? [];
  return above.length === 0 || hasTreeLimit(run) ? [...above, run.id] : above;
}

export function treeRunsExceeded(limits: BudgetLimits, isRoot: boolean, needed: number): Failure | undefined {
  if (limits.maxTreeRuns !== undefined || !isRoot) return exceeded(limits, "maxTreeRuns", needed);
  return aboveCeiling("the runs of a tree without max_tree_runs", CEILINGS.treeRuns, needed);
}

/** The ledgers of the shared limits that may cover a task. */
export function sharedLedgers({ state }: Run, plan: TaskPlan): string[] {
  const { limitGroup: name, queueLedger } = plan;
  if (!name) return [queueLedger];
  return [ledgerName({ kind: "group", name, value: groupValueOf(state, plan) ?? "" }), queueLedger];
}
