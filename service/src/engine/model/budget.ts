import { type Budget, FailureReason } from "@weir/sdk/proto";
import { CEILINGS } from "../support/ceilings.js";
import type { Failure } from "./run.js";

const LIMITS = {
  maxTransitions: { name: "max_transitions", ceiling: CEILINGS.transitions },
  maxForEachItems: { name: "max_for_each_items", ceiling: CEILINGS.forEachItems },
  maxStateBytes: { name: "max_state_bytes", ceiling: CEILINGS.stateBytes },
  maxCostUnits: { name: "max_cost_units", ceiling: Number.MAX_SAFE_INTEGER },
  maxStartedWorkflows: { name: "max_started_workflows", ceiling: 2 ** 31 - 1 },
  maxTreeCostUnits: { name: "max_tree_cost_units", ceiling: Number.MAX_SAFE_INTEGER },
  maxTreeRuns: { name: "max_tree_runs", ceiling: 2 ** 31 - 1 },
  maxArtifactBytes: { name: "max_artifact_bytes", ceiling: CEILINGS.allArtifactBytes },
} as const;

export const LIMIT_NAMES: readonly string[] = Object.values(LIMITS).map(({ name }) => name);

export type BudgetLimit = keyof typeof LIMITS;
export type BudgetLimits = Readonly<Partial<Record<BudgetLimit, number>>>;

/** The limits that a budget sets, and no key for the others, so that one can be spread over another. */
export function limitsOf(budget: Budget | undefined): BudgetLimits {
  const limits: Partial<Record<BudgetLimit, number>> = {};
  if (!budget) return limits;
  for (const limit of Object.keys(LIMITS) as BudgetLimit[]) {
    if (budget[limit] !== undefined) limits[limit] = Number(budget[limit]);
  }
  return limits;
}

/** The failure that this usage would cause, if any. */
export function exceeded(limits: BudgetLimits, limit: BudgetLimit, needed: number): Failure | undefined {
  const { name, ceiling } = LIMITS[limit];
  const own = limits[limit] ?? Infinity;
  if (needed <= own && needed <= ceiling) return undefined;
  const breach = { limitName: name, limit: Math.min(own, ceiling), needed };
  const amounts = `is ${String(breach.limit)}, but the ${limit.startsWith("maxTree") ? "tree" : "run"} needs ${String(needed)}`;
  return own <= ceiling
    ? { reason: FailureReason.BUDGET_EXCEEDED, message: `${name} ${amounts}`, breach }
    : {
        reason: FailureReason.CEILING_REACHED,
        message: `the service's ceiling on ${name} ${amounts}`,
        breach,
      };
}

/** The same for a ceiling that no budget mirrors. */
export function aboveCeiling(what: string, ceiling: number, needed: number): Failure | undefined {
  if (needed <= ceiling) return undefined;
  return {
    reason: FailureReason.CEILING_REACHED,
    message: `the service's ceiling on ${what} is ${String(ceiling)}, but the run needs ${String(needed)}`,
  };
}

export function tooDeep(depth: number): Failure | undefined {
  return aboveCeiling("the nesting of the state", CEILINGS.jsonDepth, depth);
}

export function invalidState(message: string): Failure {
  return { reason: FailureReason.INVALID_STATE, message };
}
