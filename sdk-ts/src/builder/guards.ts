import { invalid } from "../errors.js";
import type { StepDraft } from "./draft.js";
import type { Merge, Skip } from "./state-types.js";
import { draftUse, type TaskUse } from "./steps/task.js";

/** The options of any step whose types depend on the state, and on what the step adds to it. */
export interface Guards<State, Added = object, Skipped extends Skip = Skip> {
  when?: Skipped;
  /** Undoes what the step did or may have done, if the run is cancelled. Type its task as an `UndoTask`. */
  compensation?: TaskUse<NoInfer<Merge<State, Added>>, NoInfer<Added>>;
}

export interface WaitGuards<State, Added, Skipped extends Skip> extends Guards<State, Added, Skipped> {
  onTimeout?: Skipped;
}

/** Adds its condition and its compensation to a step. */
export function guarded(step: StepDraft, options: { when?: string; compensation?: TaskUse }): StepDraft {
  const { when, compensation } = options;
  // On the wire an empty condition means none, which would run the step every time.
  if (when !== undefined && (typeof when !== "string" || when === "")) {
    throw invalid('when must be a CEL condition, such as "state.total > 100"');
  }
  const undo = compensation === undefined ? undefined : draftUse("a compensation", compensation);
  return {
    ...step,
    fields: { ...step.fields, when, compensation: undo?.task },
    handlers: [...(step.handlers ?? []), ...(undo?.handlers ?? [])],
  };
}
