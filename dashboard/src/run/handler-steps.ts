import { FailureReason, type HandlerStepEnded, type HandlerStepStarted } from "@weir/sdk/proto";
import type { Period } from "./visits.js";

/** One try of a step inside a handler, or one of its waits. */
export interface HandlerStep extends Period {
  itemIndex: number;
  key: string;
  name: string;
  reservedCostUnits?: bigint;
  costUnits?: bigint;
  prompt?: string;
  error?: string;
  outputJson?: string;
}

/** A gate's key has a digest of its prompt, which says nothing to a reader. */
const nameOf = (key: string): string => key.replace(/(?<=(?:^|\/)ask:[^:]*):[0-9a-f]{16}/, "");

export function beginHandlerStep(steps: HandlerStep[], started: HandlerStepStarted, startMs: number): void {
  const { itemIndex, key, reservedCostUnits, prompt } = started;
  steps.push({ itemIndex, key, name: nameOf(key), reservedCostUnits, prompt, startMs, outcome: "open" });
}

export function endHandlerStep(steps: HandlerStep[], ended: HandlerStepEnded, endMs: number): void {
  const { itemIndex, key, costUnits } = ended;
  const end = { costUnits, endMs, ...resultOf(ended) };
  const open = steps.findLast(
    (step) => step.key === key && step.itemIndex === itemIndex && step.outcome === "open",
  );
  if (open) Object.assign(open, end);
  // It reserved nothing and so has no start, or that is on an earlier page.
  else steps.push({ itemIndex, key, name: nameOf(key), startMs: endMs, lacksStart: true, ...end });
}

function resultOf({ outcome }: HandlerStepEnded): Pick<HandlerStep, "outcome" | "error" | "outputJson"> {
  switch (outcome.case) {
    case "outputJson":
      return { outcome: "succeeded", outputJson: outcome.value };
    case "error":
      return { outcome: "failed", error: outcome.value.message };
    case "failure": {
      const { reason, message } = outcome.value;
      return { outcome: reason === FailureReason.TIMED_OUT ? "timed out" : "failed", error: message };
    }
    default:
      return { outcome: "stopped" };
  }
}
