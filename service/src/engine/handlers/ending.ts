import { aboveCeiling } from "../model/budget.js";
import { Decision } from "../model/decision.js";
import { EventOf } from "../model/events.js";
import { dropping } from "../model/progress/handler-events.js";
import { StepOutcome, StepRef, entriesOfItem, handlersOf, stepId } from "../model/progress/handlers.js";
import type { Failure } from "../model/run.js";
import { CEILINGS } from "../support/ceilings.js";
import { Refusal } from "../support/errors.js";

function overfull(bytes: number): Failure | undefined {
  return aboveCeiling("the bytes of handlers' steps", CEILINGS.handlerBytes, bytes);
}

/** Stores how a step of a handler ended, or fails the run if there is no room for that. */
export function storeStep(
  decision: Decision,
  { item, key }: StepRef,
  given: StepOutcome,
  details?: Pick<EventOf<"handlerStepEnded">, "lease" | "charged" | "signal"> & { cost?: number },
): void {
  const bytes = Buffer.byteLength(given.output ?? "");
  // What a wait brings has not been paid for, so it can be turned away.
  const total = details?.lease === undefined && bytes > 0 ? handlersOf(decision.run).bytes + bytes : 0;
  const failure = aboveCeiling("the bytes of a step's result", CEILINGS.stateBytes, bytes) ?? overfull(total);
  const outcome = failure ? { failure } : given;
  if (outcome.output === undefined) retract(decision, [stepId(item, key)]);
  decision.emit({ type: "handlerStepEnded", item, key, outcome, ...details, cost: details?.cost ?? 0 });
  if (details?.lease !== undefined) checkRoom(decision);
}

/** The step that passes the ceiling is stored all the same, as it has been paid for. */
export function checkRoom(decision: Decision): void {
  stopAtCeiling(decision, overfull(handlersOf(decision.run).bytes));
}

/** Says whether there is a failure. A run that is being undone cannot fail again, so its compensation is refused. */
export function stopAtCeiling(decision: Decision, failure: Failure | undefined): boolean {
  if (failure && decision.run.undo.ending) throw new Refusal("invalid", failure.message);
  return decision.fail(failure);
}

/** Takes back what these steps have written to the stream. */
export function retract(decision: Decision, stepIds: readonly string[]): void {
  const open = handlersOf(decision.run).parts;
  const ids = stepIds.filter((id) => open.has(id));
  if (ids.length > 0)
    decision.emit({ type: "chunksRetracted", note: true, ids, parts: ids.map((id) => open.get(id) ?? 0) });
}

/** These steps run again. Returns the failure of the last, if that was the service's own verdict. */
export function forgetFailures(
  decision: Decision,
  item: number,
  keys: readonly string[],
): Failure | undefined {
  const { stored } = handlersOf(decision.run);
  const ids = keys.map((key) => stepId(item, key)).filter((id) => stored.has(id));
  if (ids.length > 0) decision.emit({ type: "handlerStepsDropped", note: true, ids });
  return stored.get(ids.at(-1) ?? "")?.outcome.failure;
}

/** Drops the item's wants, and its waits but for these. */
export function dropOpenSteps(decision: Decision, item: number, keptKeys: ReadonlySet<string>): void {
  const { waits, wants } = handlersOf(decision.run);
  const dropped = [
    ...entriesOfItem(waits, item).filter(([, { key }]) => !keptKeys.has(key)),
    ...entriesOfItem(wants, item),
  ];
  decision.emitAll(
    dropping(
      decision.run,
      dropped.map(([id]) => id),
    ),
  );
}
