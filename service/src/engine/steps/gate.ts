import { FailureReason, type Gate, GateAnswer, GateKind, RunStatus, WaitType } from "@weir/sdk/proto";
import type { Decision } from "../model/decision.js";
import type { Behaviour, StepContext } from "../model/plan.js";
import type { Run } from "../model/run.js";
import { invalid } from "../support/errors.js";
import { sha256 } from "../support/ids.js";
import { compileJump } from "./jumps.js";

export const ANSWERS: Record<GateKind, GateAnswer[]> = {
  [GateKind.UNSPECIFIED]: [],
  [GateKind.APPROVAL]: [GateAnswer.APPROVE],
  [GateKind.INPUT]: [GateAnswer.INPUT],
  [GateKind.DECISION]: [GateAnswer.APPROVE, GateAnswer.REJECT],
};

const VISIT_ID_LENGTH = 16;

/** Names the visit that a live run is at. A retry asks the gate again, and so begins a new visit. */
export function visitIdOf(
  { id, origin, visit, newsSequence }: Run,
  askedAt = Math.max(visit, newsSequence),
): string {
  return sha256(`visit:${id}:${String(origin.createdUs)}:${String(askedAt)}`).slice(0, VISIT_ID_LENGTH);
}

export function resultOfAnswer(answer: GateAnswer, data: string): string {
  return answer === GateAnswer.INPUT
    ? data
    : `{"approved":${String(answer === GateAnswer.APPROVE)},"data":${data}}`;
}

export function gate(message: Gate, context: StepContext): Behaviour {
  const { kind, prompt, onReject } = message;
  const resultKey = message.resultKey || context.name;
  const path = `${context.path}.on_reject`;
  if (onReject && kind !== GateKind.DECISION) throw invalid(path, "needs kind GATE_KIND_DECISION");
  const rejectedNext = onReject ? compileJump(onReject, path, context) : undefined;

  function pass(decision: Decision, answer: GateAnswer, data: string): void {
    const rejected = answer === GateAnswer.REJECT;
    if (rejected && rejectedNext === undefined) {
      decision.fail({ reason: FailureReason.REJECTED, message: "the gate was answered with a rejection" });
      return;
    }
    decision.completeStep(
      [[resultKey, resultOfAnswer(answer, data)]],
      {},
      rejected ? rejectedNext : undefined,
    );
  }

  return {
    status: RunStatus.WAITING_FOR_SIGNAL,
    resultKey,
    gate: { takes: ANSWERS[kind], pass },
    // Only an answer moves it: see commands/answer-gate.ts.
    advance: () => undefined,
    view: (run) => ({ type: WaitType.GATE, gateKind: kind, prompt, visitId: visitIdOf(run) }),
  };
}
