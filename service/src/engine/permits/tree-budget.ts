import { CEILINGS } from "../ceilings.js";
import { aboveCeiling, exceeded, type Limits } from "../limits.js";
import { type Failure, rootIdOf, type Run } from "../run.js";
import { ledgerName } from "./permits.js";

export function treeLedger(run: Run): string {
  return ledgerName({ kind: "tree", name: rootIdOf(run), value: "" });
}

export function hasTreeLimit({ limits }: Run): boolean {
  return limits.maxTreeCostUnits !== undefined || limits.maxTreeRuns !== undefined;
}

/** Whether the runs that it starts count towards a tree beyond its own sight. */
export function usesTree(run: Run): boolean {
  return run.origin.parent !== undefined || hasTreeLimit(run);
}

/** Only then do its tasks need the tree's permits. */
export function countsTreeCost({ limits, origin }: Run): boolean {
  return limits.maxTreeCostUnits !== undefined || origin.parent?.countsCost === true;
}

/** The runs whose tree limits cover this one. The root always does, for the sake of the ceiling. */
export function accountsOf(run: Run): readonly string[] {
  const above = run.origin.parent?.accounts ?? [];
  return above.length === 0 || hasTreeLimit(run) ? [...above, run.id] : above;
}

export function treeRunsExceeded(limits: Limits, isRoot: boolean, needed: number): Failure | undefined {
  if (limits.maxTreeRuns !== undefined || !isRoot) return exceeded(limits, "maxTreeRuns", needed);
  return aboveCeiling("the runs of a tree without max_tree_runs", CEILINGS.treeRuns, needed);
}
