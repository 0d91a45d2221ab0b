import { toDuration } from "../../duration.js";
import { checkStep, type StepDraft, type StepOptions } from "../draft.js";

export function delayStep(durationMs: number, options: StepOptions): StepDraft {
  checkStep("a delay", options, []);
  return {
    name: options.name,
    kind: { case: "delay", value: { duration: toDuration("a delay", durationMs) } },
  };
}
