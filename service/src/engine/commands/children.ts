import type { Decision } from "../model/decision.js";

/** Which of a start's keys already belong to runs. */
export interface KeysFound {
  readonly kind: "keysFound";
  readonly visit: number;
  readonly found: readonly (readonly [key: string, runId: string])[];
}

/** Every run of the start that was committed at this sequence exists. */
export interface ChildrenCreated {
  readonly kind: "childrenCreated";
  readonly sequence: number;
  /** Children whose keys other runs took at the last moment, each with the id of that run. */
  readonly replaced?: readonly (readonly [plannedId: string, runId: string])[];
}

/** The children of this order have committed their cancellation. */
export interface CancelsSent {
  readonly kind: "cancelsSent";
  readonly serial: number;
  /** For an order with an `undoKey`: the last state of its child, if that had completed. */
  readonly completedState?: string | undefined;
}

export function keysFound(decision: Decision, { visit, found }: KeysFound): void {
  const { run } = decision;
  if (run.visit === visit && run.progress.keySearch && !run.progress.keySearch.found)
    decision.emit({ type: "keysFound", note: true, found });
}

export function childrenCreated(decision: Decision, { sequence, replaced }: ChildrenCreated): void {
  const { start } = decision.run.progress;
  if (start?.sequence !== sequence || start.created) return;
  decision.emit({ type: "childrenCreated", note: true, replaced: replaced?.length ? replaced : undefined });
  if (replaced?.length && decision.run.undo.ending) decision.noteUnfinished();
}

export function cancelsSent(decision: Decision, { serial, completedState: state }: CancelsSent): void {
  const [order] = decision.run.family.cancels;
  if (order?.serial !== serial) return;
  decision.emit({ type: "cancelsSent", note: true });
  if (order.undoKey) decision.emit({ type: "childSettled", note: true, key: order.undoKey, state });
}

/** These runs, which handlers have started, exist. */
export interface Born {
  readonly kind: "born";
  readonly runIds: readonly string[];
}

export function born(decision: Decision, command: Born): void {
  const runIds = command.runIds.filter((id) => decision.run.family.births.has(id));
  if (runIds.length > 0) decision.emit({ type: "handlerChildrenCreated", note: true, runIds });
}
