import * as pb from "@weir/sdk/proto";
import { Standing } from "../../engine/commands/call-step.js";
import { StepOutcome, type StoredStep } from "../../engine/model/progress/handlers.js";
import type { StepReply } from "../../runtime/replica.js";
import { bigintIfSet, failureView } from "./run-view.js";

const STATES: Record<Standing, pb.StepState> = {
  started: pb.StepState.STARTED,
  queued: pb.StepState.QUEUED,
  waiting: pb.StepState.WAITING,
  done: pb.StepState.DONE,
  stale: pb.StepState.STALE,
};

export function outcomeView(outcome: StepOutcome | undefined, step: string): pb.StoredStep["outcome"] {
  if (!outcome) return { case: undefined };
  if (outcome.failure) return { case: "failure", value: failureView(outcome.failure, step) };
  if (outcome.error) return { case: "error", value: { $typeName: "weir.v1.StepError", ...outcome.error } };
  return { case: "outputJson", value: outcome.output };
}

export function storedStepView(key: string, { sequence, outcome }: StoredStep): pb.StoredStep {
  return {
    $typeName: "weir.v1.StoredStep",
    key,
    sequence: BigInt(sequence),
    outcome: outcomeView(outcome, ""),
  };
}

export function replyView({ id, key, standing, stored, costLeft, paused = false }: StepReply): pb.StepReply {
  const isRefused = typeof standing !== "string";
  return {
    $typeName: "weir.v1.StepReply",
    id,
    state: isRefused ? pb.StepState.REFUSED : STATES[standing],
    stored: stored && storedStepView(key, stored),
    refusal: isRefused ? standing.refusal : "",
    costUnitsLeft: bigintIfSet(costLeft),
    paused,
  };
}
