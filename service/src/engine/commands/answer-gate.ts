import { GateAnswer } from "@weir/sdk/proto";
import { storeStep } from "../handlers/ending.js";
import type { Decision } from "../model/decision.js";
import { GatePlan } from "../model/plan.js";
import { shownWaitOf } from "../model/progress/handlers.js";
import { type Run, stepOf } from "../model/run.js";
import { ANSWERS, resultOfAnswer, visitIdOf } from "../steps/gate.js";
import { quote, Refusal } from "../support/errors.js";
import { wrongStatus } from "./control.js";
import { refuseBrokenLimit } from "./signal.js";

export interface AnswerGate {
  readonly kind: "answerGate";
  readonly answer: GateAnswer;
  /** Empty means whichever gate the run is at. */
  readonly step: string;
  /** Empty if the caller names no visit. */
  readonly visitId: string;
  /** A compact JSON object. */
  readonly data: string;
  readonly answerId: string;
}

const NAME_THE_VISIT = "send the wait.visit_id of its status with the answer";

/** The gate that takes the next answer. */
interface OpenGate extends GatePlan {
  readonly name: string;
  readonly visitId: string;
  /** It, or one that an answer could not tell from it, has asked before. */
  readonly askedBefore: boolean;
}

function openGateOf(run: Run): OpenGate | undefined {
  const { gate, name } = stepOf(run);
  if (gate)
    return { ...gate, name, visitId: visitIdOf(run), askedBefore: run.inbox.askedGates.has(run.stepIndex) };
  const wait = shownWaitOf(run);
  if (wait?.order.kind !== "ask") return undefined;
  return {
    name: wait.order.name,
    visitId: visitIdOf(run, wait.sequence),
    askedBefore: run.inbox.handlerAsked,
    takes: ANSWERS[wait.order.gateKind],
    pass: (decision, answer, data) => storeStep(decision, wait, { output: resultOfAnswer(answer, data) }),
  };
}

/** Why the answer may be meant for something earlier. It never gives the visit's id away to someone who has not looked. */
function doubtAbout({ inbox }: Run, open: OpenGate, step: string, visitId: string): string | undefined {
  const gate = `the gate ${quote(open.name)}`;
  if (visitId) {
    if (visitId === open.visitId) return undefined;
    return `is at ${gate}, but not at the visit ${quote(visitId)}: look at the run again, and ${NAME_THE_VISIT}`;
  }
  if (open.askedBefore)
    return `has asked at ${gate} before, so the answer may be meant for an earlier visit: look at the run, and ${NAME_THE_VISIT}`;
  if (!step && (inbox.askedGates.size > 0 || inbox.handlerAsked))
    return `has asked at another gate before ${gate}, so the answer may be meant for that one: name the step, or ${NAME_THE_VISIT}`;
  return undefined;
}

export function answerGate(
  decision: Decision,
  { answer, step, visitId, data, answerId }: AnswerGate,
): "stored" | "duplicate" {
  const { run } = decision;
  if (run.inbox.callIds.has(answerId)) return "duplicate";
  const gate = openGateOf(run);
  const { name } = stepOf(run);
  if (decision.ended || run.paused || run.yielded) throw wrongStatus(run, "takes no answer now");
  if (!gate || (step && step !== name && step !== gate.name)) {
    throw new Refusal(
      "precondition",
      `run ${run.id} is at the step ${quote(name)}, not at ${step ? `the gate ${quote(step)}` : "a gate"}`,
    );
  }
  const doubt = doubtAbout(run, gate, step, visitId);
  if (doubt) throw new Refusal("precondition", `run ${run.id} ${doubt}`);
  if (!gate.takes.includes(answer)) {
    const takes = gate.takes.map((taken) => GateAnswer[taken].toLowerCase()).join(" or ");
    throw new Refusal("precondition", `the gate ${quote(gate.name)} takes only ${takes}`);
  }
  decision.emit({ type: "gateAnswered", answer, data, id: answerId });
  gate.pass(decision, answer, data);
  refuseBrokenLimit(decision, "answer");
  return "stored";
}
