import { FailureReason, type Repeat, RunStatus } from "@weir/sdk/proto";
import { compileCondition } from "../conditions/condition.js";
import type { Behaviour, StepContext } from "../model/plan.js";
import { invalid } from "../support/errors.js";
import { compileJump } from "./jumps.js";

export function repeat({ fromStep, condition, maxIterations }: Repeat, context: StepContext): Behaviour {
  const { path, index: last } = context;
  const first = compileJump(fromStep, `${path}.from_step`, context);
  if (first >= last) throw invalid(`${path}.from_step`, "must name an earlier step");
  const holds = compileCondition(condition.value ?? "", `${path}.${condition.case ?? "while"}`, context);
  return {
    status: RunStatus.RUNNING,
    advance(decision): void {
      const held = holds(decision);
      if (held === undefined) return;
      const passes = (decision.run.loops.find((loop) => loop.last === last)?.passes ?? 0) + 1;
      if (held === (condition.case === "until")) decision.completeStep([]);
      else if (passes < maxIterations) decision.completeStep([], { loop: { first, last, passes } }, first);
      else {
        const message = `the loop is not done after its max_iterations of ${String(maxIterations)}`;
        decision.fail({ reason: FailureReason.TOO_MANY_ITERATIONS, message });
      }
    },
  };
}
