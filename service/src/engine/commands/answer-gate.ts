import { GateAnswer } from "@weir/sdk/proto";
import type { Decision } from "../model/decision.js";
import { type Run, stepOf } from "../model/run.js";
import { visitIdOf } from "../steps/gate.js";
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

/** Why the answer may be meant for something earlier. It never gives the visit's id away to someone who has not looked. */
function doubtAbout(run: Run, step: string, visitId: string): string | undefined {
  const gate = `the gate ${quote(stepOf(run).name)}`;
  if (visitId) {
    if (visitId === visitIdOf(run)) return undefined;
    return `is at ${gate}, but not at the visit ${quote(visitId)}: look at the run again, and ${NAME_THE_VISIT}`;
  }
  if (run.inbox.askedGates.has(run.stepIndex))
    return `has asked at ${gate} before, so the answer may be meant for an earlier visit: look at the run, and ${NAME_THE_VISIT}`;
  if (!step && run.inbox.askedGates.size > 0)
    return `has asked at another gate before ${gate}, so the answer may be meant for that one: name the step, or ${NAME_THE_VISIT}`;
  return undefined;
}

export function answerGate(
  decision: Decision,
  { answer, step, visitId, data, answerId }: AnswerGate,
): "stored" | "duplicate" {
  const { run } = decision;
  if (run.inbox.callIds.has(answerId)) return "duplicate";
  const { gate, name } = stepOf(run);
  if (decision.ended || run.paused || run.yielded) throw wrongStatus(run, "takes no answer now");
  if (!gate || (step && step !== name)) {
    throw new Refusal(
      "precondition",
      `run ${run.id} is at the step ${quote(name)}, not at ${step ? `the gate ${quote(step)}` : "a gate"}`,
    );
  }
  const doubt = doubtAbout(run, step, visitId);
  if (doubt) throw new Refusal("precondition", `run ${run.id} ${doubt}`);
  if (!gate.takes.includes(answer)) {
    const takes = gate.takes.map((taken) => GateAnswer[taken].toLowerCase()).join(" or ");
    throw new Refusal("precondition", `the gate ${quote(name)} takes only ${takes}`);
  }
  decision.emit({ type: "gateAnswered", answer, data, id: answerId });
  gate.pass(decision, answer, data);
  refuseBrokenLimit(decision, "answer");
  return "stored";
}
