import { RunStatus } from "@weir/sdk/proto";
import { lateAppliers } from "./apply-late.js";
import { halt, leaveStep, remember } from "./apply-run.js";
import { otherRunsAppliers } from "./apply-runs.js";
import { undoAppliers } from "./apply-undo.js";
import { reviveWork, workAppliers } from "./apply-work.js";
import { type Event, type EventOf, isPublic } from "./events.js";
import { State } from "./json/state.js";
import { membersOf, objectOf } from "./json/text.js";
import { ledgerAppliers } from "./permits/ledger.js";
import type { Draft, End, Run } from "./run.js";
import { closeGateVisit } from "./steps/gate.js";
import { removeStoredKeys, trackStoredKeys } from "./steps/stored-keys.js";
import { forgetPiece, itemsDone, NO_UNDO, noteVisit } from "./undo.js";
import { readOutput } from "./work.js";

export type Appliers = {
  [Type in Event["type"]]: (run: Draft, event: EventOf<Type>, timeMs: number) => void;
};

function end(run: Draft, how: End): void {
  halt(run);
  if (run.undo.ending) {
    run.stepIndex = run.undo.stoppedAt ?? run.stepIndex;
    run.undo = { ...run.undo, ending: undefined };
  }
  run.end = how;
  run.newsSequence = run.sequence;
}

function startClock(run: Draft, timeMs: number): void {
  run.deadlineMs = run.plan.timeoutMs && timeMs + run.plan.timeoutMs;
}

const appliers: Appliers = {
  ...workAppliers,
  ...lateAppliers,
  ...undoAppliers,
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
    closeGateVisit(run);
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
    trackStoredKeys(run, members);
    closeGateVisit(run);
    run.state = run.state.with(members);
    if (signals) run.signals = run.signals.filter(({ sequence }) => !signals.includes(sequence));
    if (loop) run.loops = [...run.loops.filter(({ last }) => last !== loop.last), loop];
    if (undoable) {
      if (run.start) forgetPiece(run, run.start.sequence);
      noteVisit(run, objectOf(members), run.work && itemsDone({ ...run.work, held: undefined }));
    }
    run.transitions++;
    leaveStep(run);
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

  claimChanged(run, { ledger, claim }) {
    run.claims = claim ? run.claims.with(ledger, claim, true) : run.claims.without(ledger);
    run.serial = Math.max(run.serial, claim?.stated?.serial ?? 0);
  },
};

export const EVENT_TYPES: ReadonlySet<string> = new Set(Object.keys(appliers));

/** Folds one event into a run. It decides nothing, so a stored history always replays to the same run. */
export function apply(run: Run, event: Event, timeMs: number): Run {
  const draft: Draft = { ...run };
  if (isPublic(event)) draft.sequence++;
  (appliers[event.type] as (run: Draft, event: Event, timeMs: number) => void)(draft, event, timeMs);
  return draft;
}
