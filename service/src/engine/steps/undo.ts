import { RunStatus, type Task } from "@weir/sdk/proto";
import type { Step, StepContext } from "../model/plan.js";
import { compileFixedTask, groupMissing } from "./task-plan.js";

const DAY_MS = 86_400_000;

/** What a run does in place of a step while it undoes that step. No budget applies. */
export function undoStep(task: Task, context: StepContext, path: string): Step {
  // Giving up leaves the work done, so only the compensation's own policy may bound its attempts.
  const patience = task.retry?.maxAttempts ? {} : { maxAttempts: Infinity, retryForMs: DAY_MS };
  const plan = { ...compileFixedTask(task, context, path), ...patience, costUnits: 0 };
  return {
    name: context.name,
    status: RunStatus.COMPENSATING,
    task: plan,
    advance(decision): void {
      const { state } = decision.run;
      const { work } = decision.run.progress;
      if (!work && !groupMissing(state, plan)) decision.emit({ type: "workOpened", note: true, total: 1 });
      // What it returns is not used, so any result is a success.
      else if (!work || work.held || work.failures.size > 0)
        decision.emit({ type: "undoEnded", succeeded: !!work?.held });
    },
  };
}
