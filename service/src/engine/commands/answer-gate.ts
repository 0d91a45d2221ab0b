import { GateAnswer } from "@weir/sdk/proto";
import type { Decision } from "../decision.js";
import { quote, Refusal } from "../errors.js";
import { stepOf } from "../run.js";
import { wrongStatus } from "./control.js";
import { refuseBrokenLimit } from "./signal.js";

export interface AnswerGate {
  readonly kind: "answerGate";
  readonly answer: GateAnswer;
  /** Empty means whichever gate the run is at. */
  readonly step: string;
  /** A compact JSON object. */
  readonly data: string;
  readonly answerId: string;
}

export function answerGate(
  decision: Decision,
  { answer, step, data, answerId }: AnswerGate,
): "stored" | "duplicate" {
  const { run } = decision;
  if (run.signalIds.has(answerId)) return "duplicate";
  const { gate, name } = stepOf(run);
  if (decision.ended || run.paused || run.yielded) throw wrongStatus(run, "takes no answer now");
  if (!gate || (step && step !== name)) {
    throw new Refusal(
      "precondition",
      `run ${run.id} is at the step ${quote(name)}, not at ${step ? `the gate ${quote(step)}` : "a gate"}`,
    );
  }
  if (!gate.takes.includes(answer)) {
    const takes = gate.takes.map((taken) => GateAnswer[taken].toLowerCase()).join(" or ");
    throw new Refusal("precondition", `the gate ${quote(name)} takes only ${takes}`);
  }
  decision.emit({ type: "gateAnswered", answer, data, id: answerId });
  gate.pass(decision, answer, data);
  refuseBrokenLimit(decision, "answer");
  return "stored";
}
