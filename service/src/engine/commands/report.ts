import { FailureReason } from "@weir/sdk/proto";
import { CEILINGS } from "../ceilings.js";
import type { Decision } from "../decision.js";
import { clip, Refusal } from "../errors.js";
import { readObject } from "../json/read.js";
import { exceeded } from "../limits.js";
import { type Failure, type Run, taskOf } from "../run.js";
import type { TaskPlan } from "../steps/task-plan.js";
import { type Lease, liveLease } from "../work.js";

/** Room for a "_next_step", which is not stored in the state. */
const MAX_OUTPUT_BYTES = CEILINGS.stateBytes + 2048;

/** As long as the longest backoff. */
const MAX_RELEASE_MS = 365 * 24 * 3600 * 1000;

export interface LeaseRef {
  readonly item: number;
  readonly sequence: number;
}

export type Result =
  | { readonly kind: "output"; readonly json: string }
  | { readonly kind: "error"; readonly message: string; readonly stack: string; readonly permanent: boolean }
  | { readonly kind: "release"; readonly afterMs: number };

export interface Report extends LeaseRef {
  readonly kind: "report";
  readonly result: Result;
  readonly costUnits?: number;
}

/** "unknown" is a lease from beyond this run's history: it is forged, or the history is not all here. */
export type Receipt = "applied" | "repeated" | "stale" | "unknown";

/** Spreads retries over the upper half of the backoff, by a hash in place of randomness. */
function backoffMs(run: Run, plan: TaskPlan, { attempt, sequence }: Lease): number {
  const fullMs = Math.min(plan.maxBackoffMs, plan.initialBackoffMs * 2 ** Math.min(attempt - 1, 40));
  const noise = Math.imul(parseInt(run.id.slice(0, 8), 16) + sequence, 0x9e3779b1) >>> 0;
  return Math.round(fullMs * (1 - noise / 2 ** 33));
}

export function failAttempt(
  decision: Decision,
  plan: TaskPlan,
  lease: Lease,
  how: { message: string; cost: number; permanent?: boolean; stack?: string; lost?: true },
): void {
  const { item, attempt } = lease;
  const { permanent, ...details } = how;
  const last = permanent === true || attempt >= plan.maxAttempts;
  const retryAtMs = last ? undefined : decision.nowMs + backoffMs(decision.run, plan, lease);
  decision.emit({ type: "taskFailed", item, attempt, ...details, retryAtMs });
}

function checkOutput(run: Run, text: string): { output: string; flaw?: Failure } {
  try {
    const output = readObject(text, "the task's output");
    const bytes = Buffer.byteLength(output);
    return bytes > MAX_OUTPUT_BYTES
      ? { output: "", flaw: exceeded(run.limits, "maxStateBytes", bytes) }
      : { output };
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return { output: "", flaw: { reason: FailureReason.INVALID_OUTPUT, message: error.message } };
  }
}

export function report(decision: Decision, { item, sequence, result, costUnits }: Report): Receipt {
  const { run } = decision;
  const plan = taskOf(run, item);
  const lease = liveLease(run.work, item, sequence);
  if (!plan || !lease) {
    if (sequence > run.sequence) return "unknown";
    return run.lostLeases.has(sequence) ? "stale" : "repeated";
  }
  if (result.kind === "output") {
    const cost = Math.max(costUnits ?? lease.cost, plan.costUnits === 0 ? 0 : 1);
    const { output, flaw } = checkOutput(run, result.json);
    decision.emit({ type: "taskCompleted", item, attempt: lease.attempt, cost, output, flaw });
  } else if (result.kind === "release") {
    decision.emit({
      type: "taskReleased",
      item,
      cost: costUnits ?? 0,
      retryAtMs: decision.nowMs + Math.min(Math.max(0, result.afterMs), MAX_RELEASE_MS),
    });
  } else {
    failAttempt(decision, plan, lease, {
      message: clip(result.message, 2000) || "the handler failed without a message",
      stack: clip(result.stack, 8000),
      permanent: result.permanent,
      cost: costUnits ?? 0,
    });
  }
  return "applied";
}
