import type { Appliers } from "./applier.js";
import { rememberCall } from "./inbox.js";
import { halt, leaveStep } from "./leaving.js";
import { setProgress } from "./progress/progress.js";
import { type Ending, stepOf } from "./run.js";
import { confirmPiece, itemsDone, keyOf, noteTask, noteVisit, settleDoubt, shelve } from "./undo.js";

export type UndoEvent =
  | { type: "compensationStarted"; ending: Ending; undoesHeld?: true; retriesFailed?: true; id?: string }
  | { type: "undoStarted"; index: number }
  | { type: "undoEnded"; succeeded: boolean }
  | { type: "unfinishedNoted"; note: true }
  | { type: "undoDelayed"; note: true; untilMs: number }
  | { type: "childNoted"; note: true; start: number }
  | { type: "childSettled"; note: true; key: string; state?: string };

export const undoAppliers: Appliers<UndoEvent> = {
  compensationStarted(run, { ending, undoesHeld, retriesFailed, id }): void {
    const held = run.progress.work?.held;
    if (undoesHeld && held) noteTask(run, held.item, held.output);
    for (const [key, entry] of retriesFailed ? run.undo.failed.toArray() : []) {
      shelve(run, "failed", key, undefined);
      shelve(run, "stack", key, entry);
    }
    rememberCall(run, id);
    halt(run);
    // A run that had ended is live again until it is undone.
    if (run.end) run.newsSequence = run.sequence;
    run.end = undefined;
    setProgress(run, { work: undefined, handlers: undefined, wakeAtMs: undefined });
    run.undo = { ...run.undo, ending, stoppedAt: run.stepIndex };
  },

  unfinishedNoted(run): void {
    noteVisit(run, stepOf(run).mergedSoFar?.(run) ?? "{}", run.progress.work && itemsDone(run.progress.work));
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
    setProgress(run, { wakeAtMs: untilMs });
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
};
