import { checkKeys } from "../../checks.js";
import { toDuration } from "../../duration.js";
import type { StepDraft, StepOptions } from "../draft.js";

export function delayStep(durationMs: number, options: StepOptions): StepDraft {
  checkKeys("a delay", options, ["name"]);
  return {
    name: options.name,
    kind: { case: "delay", value: { duration: toDuration("a delay", durationMs) } },
  };
}
