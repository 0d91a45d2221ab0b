import { WaitMode } from "@weir/sdk/proto";
import { invalid } from "../support/errors.js";

/** How many members of a set must succeed: runs, items or signals. */
export interface Quorum {
  readonly mode: WaitMode.ALL | WaitMode.ANY | WaitMode.QUORUM;
  /** 0 unless the mode is quorum. */
  readonly quorum: number;
  /** How many may fail in mode all. */
  readonly maxFailures: number;
}

export const ALL: Quorum = { mode: WaitMode.ALL, quorum: 0, maxFailures: 0 };

/** `size` is the number of members, where the definition lists them. */
export function compileQuorum(
  { mode, quorum, maxFailures = 0 }: { mode: WaitMode; quorum: number; maxFailures?: number },
  path: string,
  size = Infinity,
): Quorum {
  if (mode !== WaitMode.QUORUM && quorum !== 0)
    throw invalid(`${path}.quorum`, "needs mode WAIT_MODE_QUORUM");
  if (mode === WaitMode.QUORUM && quorum < 1) throw invalid(`${path}.quorum`, "must be at least 1");
  if (quorum > size)
    throw invalid(`${path}.quorum`, `is ${String(quorum)}, but only ${String(size)} are listed`);
  if (mode === WaitMode.UNSPECIFIED || mode === WaitMode.ALL) return { ...ALL, maxFailures };
  if (maxFailures > 0) throw invalid(`${path}.max_failures`, "needs mode WAIT_MODE_ALL");
  return { mode, quorum, maxFailures };
}

export function successesNeeded({ mode, quorum, maxFailures }: Quorum, total: number): number {
  if (mode === WaitMode.ALL) return Math.max(0, total - maxFailures);
  return mode === WaitMode.ANY ? 1 : quorum;
}

export function verdictOf(
  rule: Quorum,
  total: number,
  succeeded: number,
  failed: number,
): "met" | "missed" | "open" {
  const needed = successesNeeded(rule, total);
  if (total - failed < needed) return "missed";
  const met = rule.mode === WaitMode.ALL ? succeeded + failed === total : succeeded >= needed;
  return met ? "met" : "open";
}
