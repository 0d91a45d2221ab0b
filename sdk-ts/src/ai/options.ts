import { checkCost, checkKeys, checkName } from "../checks.js";
import { toDuration } from "../duration.js";
import { invalid } from "../errors.js";
import type { ModelCall, ModelUsage } from "./framework.js";

export interface DurableOptions {
  /** Reserved before each model call, and charged if the call is lost or reports no usage. Defaults to 1. */
  costUnits?: number | ((call: ModelCall) => number);
  /** What a model call has cost. It is rounded up, and defaults to the input and output tokens together. */
  costOf?: (usage: ModelUsage, modelId: string) => number;
  /** Puts each model call under the shared limit of this name. */
  limitGroup?: string;
  /** Such as a customer's id. The group's limit then applies to each value apart. */
  limitGroupValue?: string;
  /** Names the steps of the model calls, "model" by default. Agents that run side by side each need their own. */
  name?: string;
  /** False keeps the model's text out of the run's stream. */
  writeText?: boolean;
  /** A tool call that nobody has approved after this long is denied. */
  approvalTimeoutMs?: number;
}

export function checkOptions(options: DurableOptions): void {
  checkKeys("a durable agent", options, [
    "costUnits",
    "costOf",
    "limitGroup",
    "limitGroupValue",
    "name",
    "writeText",
    "approvalTimeoutMs",
  ]);
  const { costUnits, costOf, name, approvalTimeoutMs } = options;
  if (costUnits !== undefined && typeof costUnits !== "function") checkCost("costUnits", costUnits);
  if (costOf !== undefined && typeof costOf !== "function") throw invalid("costOf must be a function");
  if (name !== undefined) checkName("a durable agent's name", name);
  if (approvalTimeoutMs !== undefined) toDuration("approvalTimeoutMs", approvalTimeoutMs);
}
