import {
  checkStep,
  type Definition,
  draftChild,
  draftWait,
  type StepDraft,
  TIMEOUT_KEYS,
  type WaitOptions,
  type WorkflowRef,
} from "../draft.js";

export interface NestedOptions<Key extends string = string, From = string> extends WaitOptions<Key> {
  /** The state key of the object that is the child's input. Without it, the whole state. */
  inputKey?: From;
}

/** The state that a nested run begins with. */
export type NestedInput<State, From> = [From] extends [never] ? State : State[From & keyof State];

export function runWorkflowStep(child: Definition | WorkflowRef, options: NestedOptions): StepDraft {
  checkStep("a nested workflow", options, [...TIMEOUT_KEYS, "inputKey", "resultKey"]);
  const { target, handlers } = draftChild(child);
  const value = { target, inputKey: options.inputKey, resultKey: options.resultKey };
  return { ...draftWait(options), handlers, kind: { case: "runWorkflow", value } };
}
