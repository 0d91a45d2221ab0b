import { checkName } from "../../checks.js";
import { invalid } from "../../errors.js";
import * as pb from "../../proto.js";
import { checkStep, draftWait, type StepDraft, TIMEOUT_KEYS, type TimeoutOptions } from "../draft.js";

export interface GateOptions<Key extends string = string> extends Omit<TimeoutOptions, "name"> {
  /** For whoever answers. */
  prompt?: string;
  /** Where the answer goes. Defaults to the gate's name. */
  resultKey?: Key;
}

export interface DecisionOptions<Key extends string = string> extends GateOptions<Key> {
  /** The step to go to when rejected; "_end" completes the run. Without it, the run fails. */
  onReject?: string;
}

/** What an approval or a decision stores. */
export interface Verdict<Data = object> {
  approved: boolean;
  data: Data;
}

export function gateStep(kind: pb.GateKind, name: string, options: DecisionOptions): StepDraft {
  const own = kind === pb.GateKind.DECISION ? (["onReject"] as const) : [];
  checkStep("a gate", options, [...TIMEOUT_KEYS, "prompt", "resultKey", ...own]);
  if ("name" in options) throw invalid("a gate's name is its first argument");
  const { prompt, resultKey, onReject } = options;
  return {
    ...draftWait({ ...options, name: checkName("a gate's name", name) }),
    kind: { case: "gate", value: { kind, prompt, resultKey, onReject } },
  };
}
