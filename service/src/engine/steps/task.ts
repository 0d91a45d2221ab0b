import { FailureReason, RunStatus, type Task } from "@weir/sdk/proto";
import { describe, stringOf } from "../json/text.js";
import { exceeded } from "../model/budget.js";
import type { Decision } from "../model/decision.js";
import type { Behaviour, StepContext } from "../model/plan.js";
import { type HeldOutput, NEXT_STEP_KEY, readOutput } from "../model/progress/work.js";
import type { Failure } from "../model/run.js";
import { quote } from "../support/errors.js";
import { compileJump } from "./jumps.js";
import { compileTask, mergedOutput, refuseOutput, tasksMayBegin } from "./task-plan.js";

function forbiddenJump(jump: string): Failure {
  const name = stringOf(jump);
  const problem =
    name === undefined
      ? `must be a step's name, but is ${describe(jump)}`
      : `names ${quote(name)}; to allow that, add it to the task's next_steps`;
  return { reason: FailureReason.INVALID_OUTPUT, message: `the output's ${NEXT_STEP_KEY} ${problem}` };
}

export function task(message: Task, context: StepContext): Behaviour {
  const plan = compileTask(message, context, context.path);
  const jumps = new Map<string | undefined, number>(
    message.nextSteps.map((name, at) => [
      name,
      compileJump(name, `${context.path}.next_steps[${String(at)}]`, context),
    ]),
  );

  function applyOutput(decision: Decision, output: string): Failure | undefined {
    const { budget: limits, state, stepIndex } = decision.run;
    const { members, jump } = readOutput(output);
    const next = jump === undefined ? stepIndex + 1 : jumps.get(stringOf(jump));
    if (next === undefined) return forbiddenJump(jump ?? "");
    const failure = exceeded(limits, "maxStateBytes", state.bytesWith(members));
    if (!failure) decision.transition({ type: "stepCompleted" }, next);
    return failure;
  }

  function settle(decision: Decision, held: HeldOutput): void {
    const failure = held.flaw ?? applyOutput(decision, held.output);
    if (failure) refuseOutput(decision, failure);
  }

  return {
    status: RunStatus.RUNNING,
    task: plan,
    mergedFor: mergedOutput,
    advance(decision): void {
      if (decision.outOfTransitions()) return;
      const { work } = decision.run.progress;
      const { costUnits } = decision.run.usage;
      if (!work) {
        if (
          decision.breaks("maxCostUnits", costUnits + (plan.costUnits ?? 0)) ||
          !tasksMayBegin(decision, [plan])
        )
          return;
        decision.emit({ type: "workOpened", note: true, total: 1 });
      } else if (work.held) {
        settle(decision, work.held);
      } else if (work.failures.size > 0) {
        decision.fail({ reason: FailureReason.TASK_FAILED, message: work.lastError });
      }
    },
  };
}
