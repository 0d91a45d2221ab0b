import { create } from "@bufbuild/protobuf";
import { checkInteger, checkKeys } from "./checks.js";
import type { BudgetBreach } from "./errors.js";
import * as pb from "./proto.js";

/** Limits on one run. Unset means no limit; 0 means that none is allowed. */
export interface Budget {
  /** Completed steps of any kind. A whole for-each is one. */
  maxTransitions?: number;
  /** The items of any one for-each. */
  maxForEachItems?: number;
  /** UTF-8 bytes of the state as compact JSON. */
  maxStateBytes?: number;
  /** The summed cost of tasks, items and the steps inside handlers. */
  maxCostUnits?: number;
  /** Runs that this run starts, over all its steps. */
  maxStartedWorkflows?: number;
  /** The summed cost of this run and all its descendants. */
  maxTreeCostUnits?: number;
  /** This run and all its descendants. Unset, a tree has 100,000 runs at most. */
  maxTreeRuns?: number;
  /** The summed size of the run's artifacts. */
  maxArtifactBytes?: number;
}

const COUNT_LIMITS = [
  "maxTransitions",
  "maxForEachItems",
  "maxStateBytes",
  "maxStartedWorkflows",
  "maxTreeRuns",
] as const;
const LONG_LIMITS = ["maxCostUnits", "maxTreeCostUnits", "maxArtifactBytes"] as const;

export function encodeBudget(budget: Budget): pb.Budget {
  checkKeys("a budget", budget, [...COUNT_LIMITS, ...LONG_LIMITS]);
  const message = create(pb.BudgetSchema);
  for (const name of COUNT_LIMITS) {
    const limit = budget[name];
    if (limit !== undefined) message[name] = checkInteger(name, limit, 0, 2 ** 31 - 1);
  }
  for (const name of LONG_LIMITS) {
    const limit = budget[name];
    if (limit !== undefined) message[name] = BigInt(checkInteger(name, limit, 0, Number.MAX_SAFE_INTEGER));
  }
  return message;
}

export function decodeBudget(message: pb.Budget | undefined): Budget {
  const budget: Budget = {};
  for (const name of [...COUNT_LIMITS, ...LONG_LIMITS]) {
    if (message?.[name] !== undefined) budget[name] = Number(message[name]);
  }
  return budget;
}

export function decodeBreach({ limitName, limit, needed }: pb.BudgetExceeded): BudgetBreach {
  return { limitName, limit: Number(limit), needed: Number(needed) };
}
