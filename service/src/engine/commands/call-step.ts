import { retract, checkRoom, stopAtCeiling, storeStep } from "../handlers/ending.js";
import { LeaseRef, loadOf } from "../model/attempts.js";
import { aboveCeiling } from "../model/budget.js";
import { Decision } from "../model/decision.js";
import type { ChunkGroup } from "../model/output.js";
import { StepOutcome, WaitOrder, handlersOf, recordOf, stepId } from "../model/progress/handlers.js";
import { RepeatFinder } from "../model/progress/outer-chunks.js";
import { Lease, liveLease } from "../model/progress/work.js";
import type { Run } from "../model/run.js";
import { unfit } from "../steps/wait-for-runs.js";
import { CEILINGS } from "../support/ceilings.js";
import { invalid } from "../support/errors.js";
import { reportCost } from "./report-cost.js";
import { endUnstored } from "./settle-steps.js";

/** What a chunk counts for besides its text. */
const CHUNK_OVERHEAD_BYTES = 16;

export type StepAction =
  | {
      readonly kind: "start";
      readonly cost: number;
      readonly ledger: string | undefined;
      readonly limited: boolean;
    }
  | {
      readonly kind: "end";
      readonly outcome: StepOutcome | undefined;
      readonly cost: number;
      readonly attemptCost: number;
    }
  | { readonly kind: "wait"; readonly order: WaitOrder; readonly afterMs: number | undefined }
  | { readonly kind: "write"; readonly offset: number; readonly groups: readonly Omit<ChunkGroup, "part">[] };

/** A handler starts or ends a step, waits, or writes to the stream. `standingOf` tells what came of it. */
export interface CallStep extends LeaseRef {
  readonly kind: "callStep";
  readonly key: string;
  readonly action: StepAction;
}

export type Standing = "started" | "queued" | "waiting" | "done" | "stale";

type ActionOf<Kind> = Extract<StepAction, { kind: Kind }>;

function start(
  decision: Decision,
  { item, key, sequence }: CallStep,
  lease: Lease,
  action: ActionOf<"start">,
): void {
  const { cost, ledger } = action;
  if (ledger && loadOf(decision.run, lease.load).ledgers.includes(ledger))
    throw invalid(
      "limit_group",
      "is the group of the step's own task, for whose permit it would wait; name it in one place",
    );
  if (decision.run.paused || (cost === 0 && !ledger)) return;
  const limited = action.limited || undefined;
  decision.emit({ type: "handlerStepWanted", note: true, item, key, lease: sequence, cost, ledger, limited });
}

function end(decision: Decision, command: CallStep, lease: Lease | undefined, action: ActionOf<"end">): void {
  const { run } = decision;
  const { item, key, sequence } = command;
  const { outcome, cost, attemptCost } = action;
  if (lease && outcome && !handlersOf(run).stored.has(stepId(item, key))) {
    const charged = attemptCost > (lease.charged ?? 0) ? attemptCost : undefined;
    storeStep(decision, command, outcome, { lease: sequence, cost, charged });
    return;
  }
  if (lease) retract(decision, [stepId(item, key)]);
  if (run.attempts.reservations.has(stepId(sequence, key))) endUnstored(decision, command, key, cost);
  if (attemptCost > 0) reportCost(decision, { kind: "reportCost", item, sequence, costUnits: attemptCost });
}

function wait(decision: Decision, command: CallStep, { order, afterMs }: ActionOf<"wait">): void {
  const { run, nowMs } = decision;
  const { item, key } = command;
  if (run.undo.ending && order.kind !== "sleep")
    throw invalid("wait", "a compensation can sleep, but not wait otherwise");
  const isForRuns = order.kind === "runs" || order.kind === "child";
  const open = handlersOf(run).runWaits.size + run.family.births.size;
  const failure =
    (order.kind === "runs" ? unfit(order.ids, order) : undefined) ??
    (isForRuns ? aboveCeiling("a run's open waits for runs", CEILINGS.handlerRunWaits, open + 1) : undefined);
  if (failure) return storeStep(decision, command, { failure }, { lease: command.sequence });
  if (order.kind === "runs" && order.ids.length === 0)
    return storeStep(decision, command, { output: "{}" }, { lease: command.sequence });
  decision.emit({
    type: "handlerWaitOpened",
    item,
    key,
    order,
    untilMs: afterMs === undefined ? undefined : nowMs + afterMs,
  });
  checkRoom(decision);
}

function write(decision: Decision, { item }: CallStep, { offset, groups: given }: ActionOf<"write">): void {
  const { run } = decision;
  const { parts: open, stored } = handlersOf(run);
  const { outer, chunks: before } = recordOf(run, item);
  const finder = new RepeatFinder(outer.awaited);
  if (offset > before)
    throw invalid("write.offset", `is beyond the ${String(before)} chunks that the attempt has written`);
  const opened = new Map<string, number>();
  const groups: ChunkGroup[] = [];
  let [chunks, bytes] = [offset, 0];
  for (const { key, chunks: all } of given) {
    const unseen = all.slice(Math.max(0, before - chunks));
    const fresh = key ? unseen : unseen.filter((chunk) => finder.isNew(chunk));
    chunks += all.length;
    // What follows a step's end could never be retracted with it.
    if (fresh.length === 0 || stored.has(stepId(item, key))) continue;
    const part = open.get(stepId(item, key)) ?? opened.get(key) ?? run.output.parts + opened.size + 1;
    if (part > run.output.parts) opened.set(key, part);
    groups.push({ key, part, chunks: fresh });
    for (const chunk of fresh) bytes += CHUNK_OVERHEAD_BYTES + Buffer.byteLength(chunk);
  }
  if (
    chunks <= before ||
    stopAtCeiling(
      decision,
      aboveCeiling("the bytes of a stream", CEILINGS.streamBytes, run.output.streamBytes + bytes),
    )
  )
    return;
  const repeated = finder.repeated || undefined;
  decision.emit({ type: "chunksWritten", note: true, item, groups, bytes, chunks, repeated });
}

export function callStep(decision: Decision, command: CallStep): void {
  const { run } = decision;
  const { item, key, sequence, action } = command;
  const lease = liveLease(run.progress.work, item, sequence);
  if (action.kind === "end") return end(decision, command, lease, action);
  if (!lease) return;
  if (action.kind === "write") return write(decision, command, action);
  const { stored, wants, waits } = handlersOf(run);
  const id = stepId(item, key);
  if (
    stored.has(id) ||
    wants.has(id) ||
    waits.has(id) ||
    run.attempts.reservations.has(stepId(sequence, key))
  )
    return;
  if (action.kind === "start") start(decision, command, lease, action);
  else wait(decision, command, action);
}

/** Where the step stands once the call is committed, or at any later time. */
export function standingOf(run: Run, { item, key, sequence, action }: CallStep): Standing {
  if (!liveLease(run.progress.work, item, sequence)) return "stale";
  const { stored, wants, waits } = handlersOf(run);
  const id = stepId(item, key);
  if (action.kind === "end" || action.kind === "write" || stored.has(id)) return "done";
  if (run.attempts.reservations.has(stepId(sequence, key))) return "started";
  if (run.paused || waits.has(id) || action.kind === "wait") return "waiting";
  return wants.has(id) || action.cost > 0 || action.ledger ? "queued" : "started";
}
