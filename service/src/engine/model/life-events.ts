import { RunStatus } from "@weir/sdk/proto";
import { State } from "../json/state.js";
import { membersOf, objectOf } from "../json/text.js";
import type { Appliers } from "./applier.js";
import type { BudgetLimits } from "./budget.js";
import { closeGateVisit, rememberCall, takeSignals } from "./inbox.js";
import { halt, leaveStep } from "./leaving.js";
import { setProgress } from "./progress/progress.js";
import { readOutput } from "./progress/work.js";
import { reviveWork } from "./progress/work-events.js";
import type { Draft, End, Failure, Loop, Origin } from "./run.js";
import { removeStoredKeys, trackStoredKeys } from "./stored-keys.js";
import { forgetPiece, itemsDone, NO_UNDO, noteVisit } from "./undo.js";

/** The events of a run as a whole, and of its way from step to step. */
export type LifeEvent =
  | { type: "runDispatched"; origin: Origin; definitionHash: string; input: string; limits: BudgetLimits }
  | { type: "runCompleted" }
  | { type: "runFailed"; failure: Failure; stoppedAt?: number }
  | { type: "runCancelled"; reason: string; stoppedAt?: number }
  | { type: "runRetried"; keepsFailures?: true; id?: string }
  | { type: "runPaused" }
  | { type: "runResumed" }
  | { type: "budgetChanged"; limits: BudgetLimits }
  | { type: "stepStarted"; index: number }
  | { type: "stepCompleted"; merged?: string; signals?: readonly number[]; loop?: Loop; undoable?: true }
  | { type: "stepSkipped" }
  | { type: "stepTimedOut"; removed?: string[]; fails?: true }
  | { type: "yielded"; note: true; yielded: boolean };

function end(run: Draft, how: End): void {
  halt(run);
  if (run.undo.ending) {
    run.stepIndex = run.undo.stoppedAt ?? run.stepIndex;
    run.undo = { ...run.undo, ending: undefined };
  }
  run.end = how;
  run.newsSequence = run.sequence;
}

function countTransition(run: Draft): void {
  run.usage = { ...run.usage, transitions: run.usage.transitions + 1 };
  leaveStep(run);
}

function startClock(run: Draft, timeMs: number): void {
  run.deadlineMs = run.plan.timeoutMs && timeMs + run.plan.timeoutMs;
}

export const lifeAppliers: Appliers<LifeEvent> = {
  runDispatched(run, { input, limits }, timeMs) {
    run.state = State.of(input);
    run.budget = limits;
    startClock(run, timeMs);
  },

  runCompleted(run, _event, timeMs) {
    end(run, { status: RunStatus.COMPLETED, timeMs });
    if (run.undo.stack.size > 0) run.undo = NO_UNDO;
  },

  runFailed(run, { failure }, timeMs) {
    end(run, { status: RunStatus.FAILED, timeMs, failure });
  },

  runCancelled(run, { reason }, timeMs) {
    end(run, { status: RunStatus.CANCELLED, timeMs, cancelReason: reason });
    setProgress(run, { work: undefined, handlers: undefined });
  },

  runRetried(run, { keepsFailures = false, id }, timeMs) {
    reviveWork(run, keepsFailures);
    closeGateVisit(run);
    rememberCall(run, id);
    startClock(run, timeMs);
    run.end = undefined;
    run.newsSequence = run.sequence;
  },

  runPaused(run) {
    run.paused = true;
  },

  runResumed(run) {
    run.paused = false;
  },

  budgetChanged(run, { limits }) {
    run.budget = limits;
  },

  stepStarted(run, { index }) {
    run.stepIndex = index;
    run.visit = run.sequence;
    if (run.loops.length > 0)
      run.loops = run.loops.filter(({ first, last }) => first <= index && index <= last);
  },

  stepCompleted(run, { merged, signals, loop, undoable }) {
    const held = run.progress.work?.held;
    const members = held ? readOutput(held.output).members : merged ? membersOf(merged) : [];
    trackStoredKeys(run, members);
    closeGateVisit(run);
    run.state = run.state.with(members);
    if (signals) takeSignals(run, signals);
    if (loop) run.loops = [...run.loops.filter(({ last }) => last !== loop.last), loop];
    if (undoable) {
      if (run.progress.start) forgetPiece(run, run.progress.start.sequence);
      noteVisit(
        run,
        objectOf(members),
        run.progress.work && itemsDone({ ...run.progress.work, held: undefined }),
      );
    }
    countTransition(run);
  },

  stepSkipped(run) {
    // A run that was paused before a step shows that step's wait until it is resumed.
    if (run.sequence > run.visit + 1) closeGateVisit(run);
    leaveStep(run);
  },

  stepTimedOut(run, { removed, fails }) {
    if (removed) removeStoredKeys(run, removed);
    if (fails) return;
    closeGateVisit(run);
    countTransition(run);
  },

  yielded(run, { yielded }) {
    run.yielded = yielded;
  },
};
