import { type LeaseRef, pastAttempt, type PastAttempt } from "../model/attempts.js";
import { priceOf, stepwisePrice } from "../model/cost.js";
import type { Decision } from "../model/decision.js";
import type { EventOf } from "../model/events.js";
import { liveLease } from "../model/progress/work.js";
import type { Run } from "../model/run.js";

/** What the history says of an attempt whose result was applied. The run itself does not remember those. */
export interface AppliedAttempt {
  readonly leased: EventOf<"taskLeased">;
  readonly stepIndex: number;
  readonly charged: number;
}

/** A worker says what an attempt has cost in all, apart from its result. */
export interface ReportCost extends LeaseRef {
  readonly kind: "reportCost";
  readonly costUnits: number;
  readonly applied?: AppliedAttempt;
}

function recalled(run: Run, { leased, stepIndex, charged }: AppliedAttempt): PastAttempt | undefined {
  const { item, attempt, cost, declared = 0 } = leased;
  const step = run.plan.steps[stepIndex];
  const plan = step?.tasks?.[item] ?? step?.task ?? step?.undo?.task;
  if (!plan) return undefined;
  return {
    stepIndex,
    visit: 0,
    item,
    attempt,
    price: leased.stepwise ? stepwisePrice(priceOf(plan, declared, cost)) : priceOf(plan, declared, cost),
    charged,
    result: "applied",
  };
}

/** "forgotten" asks for the command again, with what the history says of the attempt. */
export function reportCost(decision: Decision, command: ReportCost): "recorded" | "forgotten" {
  const { run } = decision;
  const { item, sequence, costUnits: cost } = command;
  const lease = liveLease(run.progress.work, item, sequence);
  if (lease) {
    if (cost > (lease.charged ?? -1))
      decision.emit({ type: "costReported", item, attempt: lease.attempt, cost });
    return "recorded";
  }
  const known = pastAttempt(run, item, sequence);
  const past = known ?? (command.applied && recalled(run, command.applied));
  if (!past) return "forgotten";
  if (cost > (past.charged ?? -1)) {
    const { stepIndex, attempt } = past;
    const applied = known ? undefined : past;
    decision.emit({ type: "lateCost", lease: sequence, stepIndex, item, attempt, cost, applied });
  }
  return "recorded";
}
