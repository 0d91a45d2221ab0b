import type { Event } from "../events.js";
import { firstOf } from "../../support/tree.js";
import { Appliers } from "../applier.js";
import { changeLoad, endReservation, joinLoad, loadOf } from "../attempts.js";
import { priceOfStep, stepwisePrice } from "../cost.js";
import { takeSignals } from "../inbox.js";
import { ALL, Quorum } from "../quorum.js";
import { Draft, type Run, stepOf } from "../run.js";
import { newWait } from "./dependencies.js";
import {
  HandlerWait,
  StepOutcome,
  StepRef,
  WaitOrder,
  Want,
  entriesOfItem,
  entriesUnder,
  handlersOf,
  placesOf,
  recordOf,
  setHandlers,
  setRecord,
  stepId,
} from "./handlers.js";
import { afterPoint, atReplay } from "./outer-chunks.js";
import { addRetry, chargeLease, editWork, forgiveAttempts, noteDoubt, replaceLease } from "./leases.js";
import { Attempt } from "./work.js";

/** What a stored step or a wait counts for besides its text. */
const STEP_OVERHEAD_BYTES = 100;

export type HandlerEvent =
  | ({ type: "handlerStepWanted"; note: true } & Want)
  | ({ type: "handlerStepStarted" } & Want)
  | ({
      type: "handlerStepEnded";
      cost: number;
      /** Unset if nothing is stored. */
      outcome?: StepOutcome | undefined;
      /** The sequence of the lease that ran it, or that wanted to. */
      lease?: number;
      /** All that this attempt has now been charged, if that has grown and its lease is live. */
      charged?: number | undefined;
      /** The sequence of the signal that it took. */
      signal?: number;
      /** Set once the run may have left the task's step. */
      stepIndex?: number;
    } & StepRef)
  | ({ type: "handlerWaitOpened"; order: WaitOrder; untilMs?: number | undefined } & StepRef)
  | ({ type: "handlerChildStarted"; runId: string } & StepRef)
  | { type: "handlerChildrenCreated"; note: true; runIds: readonly string[] }
  /** These waits, wants and stored steps are gone, by their ids. */
  | { type: "handlerStepsDropped"; note: true; ids: readonly string[] }
  | { type: "handlersBlocked"; note: true; blocked: boolean };

export function bytesOfStep(key: string, { output, error, failure }: StepOutcome): number {
  return (
    STEP_OVERHEAD_BYTES +
    Buffer.byteLength(key) +
    Buffer.byteLength(output ?? JSON.stringify(error ?? failure))
  );
}

export function bytesOfWait(key: string, order: WaitOrder): number {
  return bytesOfStep(key, { output: JSON.stringify(order) });
}

function setWaiting(run: Draft, item: number, isWaiting: boolean): void {
  const { waiting } = handlersOf(run);
  if (waiting.has(item) !== isWaiting)
    setHandlers(run, { waiting: isWaiting ? waiting.with(item, true, true) : waiting.without(item) });
}

/** Adds a wait, replaces it, or without one removes it. */
function setWait(run: Draft, id: string, wait: HandlerWait | undefined): void {
  const { waits, places: before, bytes } = handlersOf(run);
  const earlier = waits.get(id);
  const places = before.withoutKeys(earlier ? placesOf(earlier) : []);
  for (const place of wait ? placesOf(wait) : []) places.set(place, id);
  setHandlers(run, {
    waits: wait ? waits.with(id, wait, true) : waits.without(id),
    places,
    bytes: bytes + (wait?.bytes ?? 0) - (earlier?.bytes ?? 0),
  });
}

/** Forgets all that is known of one step, but for a reservation. */
function dropStep(run: Draft, id: string): void {
  const { waits, wants, stored, runWaits } = handlersOf(run);
  const [wait, step] = [waits.get(id), stored.get(id)];
  if (wants.has(id)) setHandlers(run, { wants: wants.without(id) });
  if (step) setHandlers(run, { stored: stored.without(id), bytes: handlersOf(run).bytes - step.bytes });
  if (!wait) return;
  setWait(run, id, undefined);
  setHandlers(run, { runWaits: runWaits.without(wait.sequence) });
  if (wait.order.kind === "ask") run.inbox = { ...run.inbox, handlerAsked: true };
  resume(run, wait.item);
}

function resume(run: Draft, item: number): void {
  const { suspended } = recordOf(run, item);
  setWaiting(run, item, false);
  if (!suspended) return;
  setRecord(run, item, { suspended: undefined });
  setHandlers(run, { suspendedCount: handlersOf(run).suspendedCount - 1 });
  addRetry(editWork(run), { ...suspended, atMs: 0 });
}

/** The task has given up its lease, and is offered again when one of its waits ends. */
export function suspend(run: Draft, attempt: Attempt): void {
  setRecord(run, attempt.item, { suspended: attempt });
  setHandlers(run, { suspendedCount: handlersOf(run).suspendedCount + 1 });
  setWaiting(run, attempt.item, true);
}

export function beginAttempt(run: Draft, item: number): void {
  if (!run.progress.handlers?.tasks.has(item)) return;
  setRecord(run, item, { chunks: 0, outer: atReplay(recordOf(run, item).outer) });
  setWaiting(run, item, false);
}

/** The task's output is kept, so it never runs again. */
export function forgetTask(run: Draft, item: number): void {
  if (!run.progress.handlers?.tasks.has(item)) return;
  for (const [id] of entriesOfItem(handlersOf(run).stored, item)) dropStep(run, id);
  const { tasks, parts } = handlersOf(run);
  setHandlers(run, {
    tasks: tasks.without(item),
    parts: parts.withoutKeys(entriesOfItem(parts, item).map(([id]) => id)),
  });
}

/**
 * The handler has got past a point that a replay will pass in the same way. So what it has written outside its steps stays,
 * and whatever becomes of the attempt, the task has done something that a compensation must undo.
 */
function notePoint(run: Draft, item: number): void {
  const { parts, stored, waits } = handlersOf(run);
  const { outer } = recordOf(run, item);
  const prefix = stepId(item, "");
  if (stepOf(run).undo && [stored, waits].every((tree) => entriesUnder<unknown>(tree, prefix).next().done))
    noteDoubt(run, item);
  if (!handlersOf(run).tasks.has(item) || outer.pending) setRecord(run, item, { outer: afterPoint(outer) });
  if (parts.has(prefix)) setHandlers(run, { parts: parts.without(prefix) });
}

/** From the first step that asks for room on, a task holds only what its steps do. Otherwise a step could wait for its own task's room. */
function turnStepwise(run: Draft, item: number): void {
  if (!recordOf(run, item).stepwise) setRecord(run, item, { stepwise: true });
  const lease = run.progress.work?.leases.get(item);
  const load = lease && loadOf(run, lease.load);
  if (!load || load.price.stepwise) return;
  const { charged = 0 } = lease;
  changeLoad(run, load.id, -1, -charged);
  const id = joinLoad(run, {
    price: stepwisePrice(load.price),
    ledgers: load.ledgers,
    undoable: load.undoable,
  });
  changeLoad(run, id, 0, charged);
  replaceLease(editWork(run), { ...lease, load: id });
}

function openRunsWait(
  run: Draft,
  wait: HandlerWait,
  ids: readonly string[],
  quorum: Quorum,
  byKey: boolean,
): void {
  const plan = { quorum, byKey, resultKey: "runs", keyedById: wait.order.kind === "runs" };
  const opened = { ...newWait(wait.sequence, ids), plan, stepId: stepId(wait.item, wait.key) };
  setHandlers(run, { runWaits: handlersOf(run).runWaits.with(wait.sequence, opened, true), blocked: false });
  run.family = { ...run.family, hasWaited: true };
}

export const handlerAppliers: Appliers<HandlerEvent> = {
  handlerStepWanted(run, { item, key, lease, cost, ledger, limited }) {
    turnStepwise(run, item);
    const wants = handlersOf(run).wants.with(
      stepId(item, key),
      { item, key, lease, cost, ledger, limited },
      true,
    );
    setHandlers(run, { wants });
  },
  handlerStepStarted(run, { item, key, lease, cost, ledger }) {
    dropStep(run, stepId(item, key));
    setWaiting(run, item, false);
    const load = joinLoad(run, {
      price: priceOfStep(cost),
      ledgers: ledger ? [ledger] : [],
      undoable: false,
    });
    const reservations = run.attempts.reservations.with(stepId(lease, key), { load, cost }, true);
    run.attempts = { ...run.attempts, reservations };
  },
  handlerStepEnded(run, { item, key, cost, outcome, lease, charged, signal }) {
    const id = stepId(item, key);
    if (lease !== undefined) endReservation(run, stepId(lease, key));
    if (charged !== undefined) chargeLease(run, item, charged);
    if (signal) takeSignals(run, [signal]);
    if (!outcome) return;
    if (lease !== undefined) {
      notePoint(run, item);
      setWaiting(run, item, false);
      if (outcome.output !== undefined) forgiveAttempts(run, item);
    }
    if (cost > 0 && !recordOf(run, item).stepwise) setRecord(run, item, { stepwise: true });
    dropStep(run, id);
    const { stored, bytes, parts } = handlersOf(run);
    const step = { sequence: run.sequence, outcome, bytes: bytesOfStep(key, outcome) };
    setHandlers(run, {
      stored: stored.with(id, step, true),
      bytes: bytes + step.bytes,
      parts: parts.size > 0 ? parts.without(id) : parts,
    });
  },
  handlerWaitOpened(run, { item, key, order, untilMs }) {
    const wait = { item, key, order, untilMs, sequence: run.sequence, bytes: bytesOfWait(key, order) };
    notePoint(run, item);
    if (order.kind !== "sleep" || !order.backoff) forgiveAttempts(run, item);
    setWait(run, stepId(item, key), wait);
    setWaiting(run, item, true);
    if (order.kind === "runs") openRunsWait(run, wait, order.ids, order.quorum, order.byKey);
  },
  handlerChildStarted(run, { item, key, runId }, timeMs) {
    const id = stepId(item, key);
    const wait = handlersOf(run).waits.get(id);
    if (wait?.order.kind !== "child")
      throw new Error(`run ${run.id} starts a child that no handler waits for`);
    const { hash, input } = wait.order.child;
    const { children, births } = run.family;
    setWait(run, id, { ...wait, childId: runId });
    run.usage = { ...run.usage, startedRuns: run.usage.startedRuns + 1 };
    run.family = {
      ...run.family,
      children: children.with(run.sequence, [runId], true),
      births: births.with(runId, { hash, input, timeMs, stepId: id }, true),
    };
  },
  handlerChildrenCreated(run, { runIds }) {
    const { births } = run.family;
    run.family = { ...run.family, births: births.withoutKeys([...runIds]) };
    for (const runId of runIds) {
      const wait = handlersOf(run).waits.get(births.get(runId)?.stepId ?? "");
      if (wait?.childId === runId) openRunsWait(run, wait, [runId], ALL, false);
    }
  },
  handlerStepsDropped(run, { ids }) {
    for (const id of ids) dropStep(run, id);
  },
  handlersBlocked(run, { blocked }) {
    const { runWaits } = handlersOf(run);
    const first = firstOf(runWaits);
    // Like a dependency's failure, this may have closed a deadlock.
    const unchecked =
      blocked && first
        ? runWaits.with(first.epoch, { ...first, setbacks: first.setbacks + 1 }, true)
        : runWaits;
    setHandlers(run, { blocked, runWaits: unchecked });
  },
};

/** The events that end these waits and wants unanswered, and cancel the children that they were waiting for. */
export function dropping(run: Run, ids: readonly string[]): Event[] {
  if (ids.length === 0) return [];
  return [...cancelling(run, ids), { type: "handlerStepsDropped", note: true, ids }];
}

export function cancelling(run: Run, ids: readonly string[]): Event[] {
  const children = ids.flatMap((id) => handlersOf(run).waits.get(id)?.childId ?? []);
  const reason = "the handler that started it no longer waits for it";
  return children.length > 0
    ? [{ type: "cancelsOwed", note: true, ids: children, reason, cascade: false }]
    : [];
}
