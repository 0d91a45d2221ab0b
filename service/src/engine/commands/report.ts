import { FailureReason } from "@weir/sdk/proto";
import { dropOpenSteps, forgetFailures } from "../handlers/ending.js";
import { readObject } from "../json/read.js";
import { type LeaseRef, loadOf, pastAttempt, type PastAttempt, type Result } from "../model/attempts.js";
import { exceeded } from "../model/budget.js";
import { costOfSuccess } from "../model/cost.js";
import { type Decision, REVOKED_GRACE_MS } from "../model/decision.js";
import { handlersOf, stepId } from "../model/progress/handlers.js";
import { type Lease, liveLease, timeKey, timeoutOf } from "../model/progress/work.js";
import { type Failure, type Run, stepOf, taskOf } from "../model/run.js";
import { doubtfulEntry, keyOf } from "../model/undo.js";
import { CEILINGS } from "../support/ceilings.js";
import { clip, Refusal } from "../support/errors.js";
import { exceedsBytes } from "../support/strings.js";
import { failAttempt, loseAttempt } from "./fail-attempt.js";
import { reportCost } from "./report-cost.js";
import { settleSteps } from "./settle-steps.js";

/** Room for a "_next_step", which is not stored in the state. */
const MAX_OUTPUT_BYTES = CEILINGS.stateBytes + 2048;

/** As long as the longest backoff. */
const MAX_RELEASE_MS = 365 * 24 * 3600 * 1000;
const RELEASE_PAUSE = { free: 3, firstMs: 10, longestMs: 1000 };

export interface Report extends LeaseRef {
  readonly kind: "report";
  readonly result: Result;
  /** All that the attempt has cost. */
  readonly costUnits?: number;
  /** The handler was stopped part-way. */
  readonly interrupted?: boolean;
  /** With a release: the handler has not ended, and its result may follow. */
  readonly stillRunning?: boolean;
  /** With a release: the keys of the steps that the handler waits for. With an error: those of the failures that it did not catch. */
  readonly stepKeys?: readonly string[] | undefined;
}

/** "unknown" is a lease from beyond this run's history: it is forged, or the history is not all here. */
export type Receipt = "applied" | "repeated" | "stale" | "unknown";

function checkOutput(run: Run, text: string): { output: string; flaw?: Failure } {
  try {
    const output = readObject(text, "the task's output");
    return exceedsBytes(output, MAX_OUTPUT_BYTES)
      ? { output: "", flaw: exceeded(run.budget, "maxStateBytes", Buffer.byteLength(output)) }
      : { output };
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return { output: "", flaw: { reason: FailureReason.INVALID_OUTPUT, message: error.message } };
  }
}

function clipped(result: Result & { kind: "error" }): { message: string; stack: string } {
  return {
    message: clip(result.message, 2000) || "the handler failed without a message",
    stack: clip(result.stack, 8000),
  };
}

/** The highest of the figures that an attempt's worker has given, if it has given any. */
function highest(charged: number | undefined, reported: number | undefined): number | undefined {
  return charged === undefined ? reported : Math.max(charged, reported ?? 0);
}

/** Whether a retry of the run could take this output, in place of paying for the task again. */
function sparesRetry({ end, visit, progress: { work } }: Run, past: PastAttempt, bytes: number): boolean {
  if (end?.failure?.reason !== FailureReason.BUDGET_EXCEEDED || !work || past.visit !== visit) return false;
  return work.retries.has(timeKey(0, past.item)) && work.lateBytes + bytes <= CEILINGS.stateBytes;
}

/** The run has gone on without this result. It is still charged, shown in the history, and undone. */
function reportLate(decision: Decision, past: PastAttempt, command: Report): void {
  const { run } = decision;
  const { result, sequence: lease } = command;
  const { stepIndex, visit, item, attempt } = past;
  const reported = highest(past.charged, command.costUnits);
  const late = { type: "lateResult", lease, stepIndex, item, attempt } as const;
  if (result.kind !== "output") {
    decision.emit({
      ...late,
      cost: reported ?? 0,
      result: result.kind === "error" ? { ...result, ...clipped(result) } : result,
      interrupted: command.interrupted || past.timedOut,
    });
    return;
  }
  const { output: json, flaw } = checkOutput(run, result.json);
  const bytes = Buffer.byteLength(json);
  const isOwed = doubtfulEntry(run, keyOf({ visit, piece: item })) !== undefined;
  decision.emit({
    ...late,
    cost: costOfSuccess(past.price, reported),
    result: { kind: "output", json },
    undoable: (isOwed && !flaw && run.undo.bytes + bytes <= CEILINGS.lateUndoBytes) || undefined,
    // A handler that was told to stop may have returned half of its work.
    kept: (!flaw && !command.interrupted && !past.unconfirmed && sparesRetry(run, past, bytes)) || undefined,
  });
}

/** A release uses up neither attempts nor budget, so only a growing pause keeps a handler from releasing in a tight loop. */
function releaseEnd(nowMs: number, afterMs: number, { releases = 0 }: Lease): number {
  const { free, firstMs, longestMs } = RELEASE_PAUSE;
  const leastMs = releases < free ? 0 : Math.min(firstMs * 2 ** (releases - free), longestMs);
  return nowMs + Math.min(Math.max(leastMs, afterMs), MAX_RELEASE_MS);
}

/** Offers the task again, and treats the attempt as revoked, since its handler goes on spending and acting. */
function handBack(decision: Decision, { item, sequence, costUnits }: Report, afterMs: number): Receipt {
  if (sequence > decision.run.sequence) return "unknown";
  if (costUnits !== undefined) reportCost(decision, { kind: "reportCost", item, sequence, costUnits });
  const lease = liveLease(decision.run.progress.work, item, sequence);
  if (!lease) return "repeated";
  const retryAtMs = releaseEnd(decision.nowMs, afterMs, lease);
  decision.emit({
    type: "taskReleased",
    item,
    cost: lease.charged ?? 0,
    retryAtMs,
    graceMs: REVOKED_GRACE_MS,
  });
  return "applied";
}

/** A task whose wait has ended meanwhile, or that waits only for its run to be resumed, is offered again at once. */
function suspendTask(decision: Decision, item: number, keys: readonly string[], cost: number): void {
  dropOpenSteps(decision, item, new Set(keys));
  const { waits } = handlersOf(decision.run);
  const how = keys.every((key) => waits.has(stepId(item, key)))
    ? { suspended: true as const }
    : { resumed: true as const };
  decision.emit({ type: "taskReleased", item, cost, retryAtMs: decision.nowMs, ...how });
}

export function report(decision: Decision, command: Report): Receipt {
  const receipt = takeResult(decision, command);
  settleSteps(decision, command, false);
  return receipt;
}

function takeResult(decision: Decision, command: Report): Receipt {
  const { run, nowMs } = decision;
  const { item, sequence, result } = command;
  const plan = taskOf(run, item);
  const lease = liveLease(run.progress.work, item, sequence);
  if (result.kind === "release" && command.stillRunning) return handBack(decision, command, result.afterMs);
  if (!plan || !lease) {
    if (sequence > run.sequence) return "unknown";
    const past = pastAttempt(run, item, sequence);
    if (past && !past.result) reportLate(decision, past, command);
    const { end, undo } = decision.run;
    if (end && undo.stoppedAt !== undefined && undo.stack.size > 0) decision.undoAgain();
    return past && past.result !== "applied" ? "stale" : "repeated";
  }
  // A worker stops its handler at the timeout, so what that returns half-done can get here before the tick does.
  if (nowMs >= timeoutOf(plan, lease)) {
    loseAttempt(decision, plan, lease, true);
    return takeResult(decision, command);
  }
  const reported = highest(lease.charged, command.costUnits);
  const interrupted = command.interrupted || undefined;
  if (result.kind === "output") {
    const cost = costOfSuccess(loadOf(run, lease.load).price, reported);
    const { output, flaw } = checkOutput(run, result.json);
    decision.emit({ type: "taskCompleted", item, attempt: lease.attempt, cost, output, flaw });
  } else if (result.kind === "release" && command.stepKeys) {
    suspendTask(decision, item, command.stepKeys, reported ?? 0);
  } else if (result.kind === "release") {
    const retryAtMs = releaseEnd(nowMs, result.afterMs, lease);
    decision.emit({ type: "taskReleased", item, cost: reported ?? 0, retryAtMs, interrupted });
  } else {
    const verdict = forgetFailures(decision, item, command.stepKeys ?? []);
    // Another attempt would wait again for what has failed once, as a step of the workflow would not.
    const permanent = result.permanent || verdict !== undefined;
    const isAlone = !plan.itemsKey && !stepOf(run).tasks;
    if (verdict && !run.undo.ending && (isAlone || verdict.reason === FailureReason.BUDGET_EXCEEDED)) {
      decision.emit({ type: "taskReleased", item, cost: reported ?? 0, retryAtMs: nowMs, resumed: true });
      decision.fail(verdict);
      return "applied";
    }
    // An error that is worth another attempt, such as a gateway's timeout, may have come after the work was done.
    const doubtful = !result.permanent && stepOf(run).undo ? (true as const) : undefined;
    const how = { ...clipped(result), cost: reported ?? 0, interrupted, doubtful };
    failAttempt(decision, plan, lease, how, permanent);
  }
  return "applied";
}
