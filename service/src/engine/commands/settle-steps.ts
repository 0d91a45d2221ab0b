import { dropOpenSteps } from "../handlers/ending.js";
import { LeaseRef, pastAttempt } from "../model/attempts.js";
import { Decision } from "../model/decision.js";
import { dropping } from "../model/progress/handler-events.js";
import { entriesOfItem, keyIn } from "../model/progress/handlers.js";
import { liveLease } from "../model/progress/work.js";
import { reportCost } from "./report-cost.js";

const NO_KEYS: ReadonlySet<string> = new Set();

/** Frees a step's reservation, and stores nothing of it. */
export function endUnstored(
  decision: Decision,
  { item, sequence }: LeaseRef,
  key: string,
  cost: number,
): void {
  const stepIndex = pastAttempt(decision.run, item, sequence)?.stepIndex;
  decision.emit({ type: "handlerStepEnded", item, key, cost, lease: sequence, stepIndex });
}

/**
 * Call it when an attempt may have ended. With `lost`, nobody knows what its unfinished steps have spent, so their
 * reservations are charged. Otherwise its worker has said what it cost in all.
 */
export function settleSteps(decision: Decision, lease: LeaseRef, lost: boolean): void {
  const { run } = decision;
  const { item, sequence } = lease;
  const { work, handlers } = run.progress;
  if ((!handlers && run.attempts.reservations.size === 0) || liveLease(work, item, sequence)) return;
  const past = pastAttempt(run, item, sequence);
  if (handlers && work) {
    const wants = entriesOfItem(handlers.wants, item).filter(([, want]) => want.lease === sequence);
    decision.emitAll(
      dropping(
        run,
        wants.map(([id]) => id),
      ),
    );
    if (work.held?.item === item || work.failures.has(item)) dropOpenSteps(decision, item, NO_KEYS);
  }
  if (past?.lease) return;
  let reserved = 0;
  for (const [id, { cost }] of entriesOfItem(run.attempts.reservations, sequence)) {
    endUnstored(decision, lease, keyIn(id), lost ? cost : 0);
    reserved += cost;
  }
  if (lost && reserved > 0)
    reportCost(decision, { kind: "reportCost", item, sequence, costUnits: (past?.charged ?? 0) + reserved });
}
