import { type Branch, RunStatus } from "@weir/sdk/proto";
import { compileCondition, newMeter } from "../conditions/condition.js";
import type { Behaviour, StepContext } from "../model/plan.js";
import { compileJump } from "./jumps.js";

export function branch({ cases, defaultStep }: Branch, context: StepContext): Behaviour {
  const { path, index } = context;
  const compiled = cases.map(({ when, nextStep }, at) => ({
    holds: compileCondition(when, `${path}.cases[${String(at)}].when`, context),
    next: compileJump(nextStep, `${path}.cases[${String(at)}].next_step`, context),
  }));
  const otherwise = defaultStep ? compileJump(defaultStep, `${path}.default_step`, context) : index + 1;
  return {
    status: RunStatus.RUNNING,
    advance(decision): void {
      const meter = newMeter();
      const chosen = compiled.find(({ holds }) => holds(decision, meter) !== false);
      if (!decision.ended) decision.completeStep([], {}, chosen?.next ?? otherwise);
    },
  };
}
