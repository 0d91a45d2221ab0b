import { invalid } from "../../errors.js";
import { checkStep, type StepDraft, type StepOptions } from "../draft.js";
import { draftUse, type TaskUse } from "./task.js";

export function parallelStep(uses: readonly TaskUse[], options: StepOptions): StepDraft {
  checkStep("a parallel step", options, []);
  if (!Array.isArray(uses)) throw invalid("a parallel step takes a list of tasks");
  const drafts = uses.map((use: TaskUse) => draftUse("a parallel task", use));
  return {
    name: options.name,
    handlers: drafts.flatMap(({ handlers = [] }) => handlers),
    kind: { case: "parallel", value: { tasks: drafts.map(({ task }) => task) } },
  };
}
