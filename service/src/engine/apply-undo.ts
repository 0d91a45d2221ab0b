import type { Appliers } from "./apply.js";
import { halt, leaveStep, remember } from "./apply-run.js";
import { stepOf } from "./run.js";
import { confirmPiece, itemsDone, keyOf, noteTask, noteVisit, settleDoubt, shelve } from "./undo.js";

/** The events of compensation. */
export const undoAppliers = {
  compensationStarted(run, { ending, undoesHeld, retriesFailed, id }): void {
    const held = run.work?.held;
    if (undoesHeld && held) noteTask(run, held.item, held.output || undefined);
    for (const [key, entry] of retriesFailed ? run.undo.failed.toArray() : []) {
      shelve(run, "failed", key, undefined);
      shelve(run, "stack", key, entry);
    }
    remember(run, id);
    halt(run);
    // A run that had ended is live again until it is undone.
    if (run.end) run.newsSequence = run.sequence;
    run.work = run.wakeAtMs = run.end = undefined;
    run.undo = { ...run.undo, ending, stoppedAt: run.stepIndex };
  },

  unfinishedNoted(run): void {
    noteVisit(run, stepOf(run).mergedSoFar?.(run) ?? "{}", run.work && itemsDone(run.work));
  },

  childNoted(run, { start }): void {
    const entry = { stepIndex: run.stepIndex, visit: run.visit, piece: start, doubts: 1 };
    shelve(run, "stack", keyOf(entry), entry);
  },

  childSettled(run, { key, state }): void {
    if (state === undefined) settleDoubt(run, key);
    else confirmPiece(run, key, state);
  },

  undoDelayed(run, { untilMs }): void {
    run.wakeAtMs = untilMs;
  },

  undoStarted(run, { index }): void {
    const key = run.undo.stack.maxKey() ?? "";
    const entry = run.undo.stack.get(key);
    if (!entry) throw new Error(`run ${run.id} begins a compensation with nothing to undo`);
    leaveStep(run);
    for (const shelf of ["stack", "failed", "unsure"] as const) shelve(run, shelf, key, undefined);
    run.undo = { ...run.undo, current: { undoVisit: run.sequence, ...entry } };
    run.stepIndex = index;
    run.visit = run.sequence;
  },

  undoEnded(run, { succeeded }): void {
    const { current, undone } = run.undo;
    if (!current) throw new Error(`run ${run.id} ends a compensation that it has not begun`);
    leaveStep(run);
    run.undo = { ...run.undo, current: undefined, undone: undone + Number(succeeded) };
    if (!succeeded) shelve(run, "failed", keyOf(current), current);
    else if (current.result === undefined) shelve(run, "unsure", keyOf(current), current);
  },
} satisfies Partial<Appliers>;
