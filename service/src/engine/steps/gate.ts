import { FailureReason, type Gate, GateAnswer, GateKind, RunStatus, WaitType } from "@weir/sdk/proto";
import type { Decision } from "../decision.js";
import { invalid } from "../errors.js";
import type { Behaviour, StepContext } from "../plan.js";
import { compileJump } from "./jumps.js";

export interface GatePlan {
  readonly takes: readonly GateAnswer[];
  /** `data` is a compact JSON object. */
  pass(decision: Decision, answer: GateAnswer, data: string): void;
}

const ANSWERS: Record<GateKind, GateAnswer[]> = {
  [GateKind.UNSPECIFIED]: [],
  [GateKind.APPROVAL]: [GateAnswer.APPROVE],
  [GateKind.INPUT]: [GateAnswer.INPUT],
  [GateKind.DECISION]: [GateAnswer.APPROVE, GateAnswer.REJECT],
};

export function gate({ kind, prompt, resultKey, onReject }: Gate, context: StepContext): Behaviour {
  const path = `${context.path}.on_reject`;
  if (onReject && kind !== GateKind.DECISION) throw invalid(path, "needs kind GATE_KIND_DECISION");
  const rejectedNext = onReject ? compileJump(onReject, path, context) : undefined;

  function pass(decision: Decision, answer: GateAnswer, data: string): void {
    const rejected = answer === GateAnswer.REJECT;
    if (rejected && rejectedNext === undefined) {
      decision.fail({ reason: FailureReason.REJECTED, message: "the gate was answered with a rejection" });
      return;
    }
    const result = answer === GateAnswer.INPUT ? data : `{"approved":${String(!rejected)},"data":${data}}`;
    decision.completeStep([[resultKey || context.name, result]], {}, rejected ? rejectedNext : undefined);
  }

  return {
    status: RunStatus.WAITING_FOR_SIGNAL,
    gate: { takes: ANSWERS[kind], pass },
    // Only an answer moves it: see commands/answer-gate.ts.
    advance: () => undefined,
    view: () => ({ type: WaitType.GATE, gateKind: kind, prompt }),
  };
}
