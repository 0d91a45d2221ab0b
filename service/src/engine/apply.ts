import { RunStatus } from "@weir/sdk/proto";
import { otherRunsAppliers } from "./apply-runs.js";
import { reviveWork, revokeLeases, workAppliers } from "./apply-work.js";
import { type Event, type EventOf, isPublic } from "./events.js";
import { State } from "./json/state.js";
import { membersOf, objectOf } from "./json/text.js";
import { ledgerAppliers } from "./permits/ledger.js";
import { type Draft, type End, NO_UNDO, type Run } from "./run.js";
import { readOutput } from "./work.js";

export type Appliers = {
  [Type in Event["type"]]: (run: Draft, event: EventOf<Type>, timeMs: number) => void;
};

const FAILED_UNDOS_NAMED = 100;
/** What a step to undo takes besides its text. */
const UNDO_OVERHEAD_BYTES = 40;

/** Stops all that the run has under way, but for a start: its runs are still owed. */
function halt(run: Draft): void {
  revokeLeases(run);
  run.wait = run.keyHolders = run.entered = run.deadlineMs = undefined;
  run.paused = run.yielded = false;
}

function end(run: Draft, how: End): void {
  halt(run);
  if (run.undo.ending) {
    run.stepIndex = run.undo.stoppedAt ?? run.stepIndex;
    run.undo = { ...run.undo, ending: undefined };
  }
  run.end = how;
  run.newsSequence = run.sequence;
}

function leaveStep(run: Draft): void {
  revokeLeases(run);
  run.work = run.wait = run.start = run.keyHolders = run.wakeAtMs = run.entered = undefined;
}

function pushUndo(run: Draft, merged: string): void {
  const stack = run.undo.stack.with(run.sequence, { stepIndex: run.stepIndex, merged }, true);
  run.undo = { ...run.undo, stack, bytes: run.undo.bytes + Buffer.byteLength(merged) + UNDO_OVERHEAD_BYTES };
}

function remember(run: Draft, id: string | undefined): void {
  if (id) run.signalIds = run.signalIds.with(id, true, true);
}

function startClock(run: Draft, timeMs: number): void {
  run.deadlineMs = run.plan.timeoutMs && timeMs + run.plan.timeoutMs;
}

const appliers: Appliers = {
  ...workAppliers,
  ...otherRunsAppliers,
  ...ledgerAppliers,

  runDispatched(run, { input, limits }, timeMs) {
    run.state = State.of(input);
    run.limits = limits;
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
    run.work = undefined;
  },

  runRetried(run, { keepsFailures = false, id }, timeMs) {
    reviveWork(run, keepsFailures);
    remember(run, id);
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
    run.limits = limits;
  },

  stepStarted(run, { index }) {
    run.stepIndex = index;
    run.visit = run.sequence;
    if (run.loops.length > 0)
      run.loops = run.loops.filter(({ first, last }) => first <= index && index <= last);
  },

  stepEntered(run, { timeoutAtMs }) {
    run.entered = { timeoutAtMs };
  },

  stepCompleted(run, { merged, signals, loop, undoable }) {
    const held = run.work?.held;
    const members = held ? readOutput(held.output).members : merged ? membersOf(merged) : [];
    run.state = run.state.with(members);
    if (signals) run.signals = run.signals.filter(({ sequence }) => !signals.includes(sequence));
    if (loop) run.loops = [...run.loops.filter(({ last }) => last !== loop.last), loop];
    if (undoable) pushUndo(run, objectOf(members));
    run.transitions++;
    leaveStep(run);
  },

  stepSkipped: leaveStep,

  stepTimedOut(run) {
    run.transitions++;
    leaveStep(run);
  },

  yielded(run, { yielded }) {
    run.yielded = yielded;
  },

  signalReceived(run, { name, data, id }) {
    run.signals = [...run.signals, { sequence: run.sequence, name, data, bytes: Buffer.byteLength(data) }];
    remember(run, id);
  },

  gateAnswered(run, { id }) {
    remember(run, id);
  },

  delayOpened(run, { wakeAtMs }) {
    run.wakeAtMs = wakeAtMs;
  },

  compensationStarted(run, { ending, undoesHeld }) {
    if (undoesHeld) pushUndo(run, run.work?.held?.output || "{}");
    halt(run);
    // A failed run that is now cancelled is live again until it is undone.
    if (run.end) run.newsSequence = run.sequence;
    run.work = run.wakeAtMs = run.end = undefined;
    run.undo = { ...run.undo, ending, stoppedAt: run.stepIndex };
  },

  undoStarted(run, { index }) {
    const { stack } = run.undo;
    const latest = stack.maxKey() ?? 0;
    leaveStep(run);
    run.undo = { ...run.undo, current: stack.get(latest), stack: stack.without(latest) };
    run.stepIndex = index;
    run.visit = run.sequence;
  },

  undoEnded(run, { succeeded }) {
    const { undone, failedSteps } = run.undo;
    const failed = succeeded || failedSteps.length === FAILED_UNDOS_NAMED ? [] : [run.stepIndex];
    leaveStep(run);
    run.undo = {
      ...run.undo,
      current: undefined,
      undone: undone + Number(succeeded),
      failedSteps: [...failedSteps, ...failed],
    };
  },

  claimChanged(run, { ledger, claim }) {
    run.claims = claim ? run.claims.with(ledger, claim, true) : run.claims.without(ledger);
    run.serial = Math.max(run.serial, claim?.stated?.serial ?? 0);
  },
};

/** Folds one event into a run. It decides nothing, so a stored history always replays to the same run. */
export function apply(run: Run, event: Event, timeMs: number): Run {
  const draft: Draft = { ...run };
  if (isPublic(event)) draft.sequence++;
  (appliers[event.type] as (run: Draft, event: Event, timeMs: number) => void)(draft, event, timeMs);
  return draft;
}
