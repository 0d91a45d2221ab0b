import { FailureReason, type Parallel, RunStatus } from "@weir/sdk/proto";
import { type Member, membersOf, objectOf } from "../json/text.js";
import { exceeded } from "../model/budget.js";
import type { Decision } from "../model/decision.js";
import type { Behaviour, StepContext } from "../model/plan.js";
import { type HeldOutput, readOutput, type Work } from "../model/progress/work.js";
import { quote } from "../support/errors.js";
import { compileFixedTask, jumpIn, mergedOutput, refuseOutput, tasksMayBegin } from "./task-plan.js";

/** The outputs so far, and perhaps one more, merged in the order of the list. */
function merged({ results }: Work, held?: HeldOutput): Member[] {
  const outputs: (string | undefined)[] = [];
  for (const [item, entry] of results.entries()) outputs[item] = new Map(membersOf(entry)).get("output");
  if (held) outputs[held.item] = held.output;
  return [...new Map(outputs.flatMap((output) => (output === undefined ? [] : readOutput(output).members)))];
}

export function parallel(message: Parallel, context: StepContext): Behaviour {
  const tasks = message.tasks.map((task, at) =>
    compileFixedTask(task, context, `${context.path}.tasks[${String(at)}]`),
  );

  function keep(decision: Decision, work: Work, held: HeldOutput): void {
    const { budget: limits, state } = decision.run;
    // Outputs may overwrite each other, but all are kept until the last arrives, so all must fit a state.
    const flaw =
      held.flaw ??
      jumpIn(held.output) ??
      exceeded(limits, "maxStateBytes", state.bytesWith(merged(work, held))) ??
      exceeded(
        {},
        "maxStateBytes",
        work.results.reduce((sum, [, entry]) => sum + entry.length, held.output.length),
      );
    if (flaw) refuseOutput(decision, flaw);
    else decision.emit({ type: "outputKept", note: true });
  }

  return {
    status: RunStatus.RUNNING,
    task: tasks[0],
    tasks,
    mergedFor: mergedOutput,
    mergedSoFar: ({ progress: { work } }) => (work?.succeeded ? objectOf(merged(work)) : undefined),
    advance(decision): void {
      if (decision.outOfTransitions()) return;
      const before = decision.run.progress.work;
      if (!before) {
        const least = tasks.reduce(
          (sum, { costUnits }) => sum + (costUnits ?? 1),
          decision.run.usage.costUnits,
        );
        if (decision.breaks("maxCostUnits", least) || !tasksMayBegin(decision, tasks)) return;
        decision.emit({ type: "workOpened", note: true, total: tasks.length, unordered: true });
        return;
      }
      if (before.held) keep(decision, before, before.held);
      const { work } = decision.run.progress;
      if (!work || decision.ended) return;
      const failed = tasks[work.failures.minKey() ?? -1];
      if (failed) {
        decision.fail({
          reason: FailureReason.TASK_FAILED,
          message: `${quote(failed.handler)} failed: ${work.lastError}`,
        });
      } else if (work.succeeded === work.total) decision.completeStep(merged(work));
    },
  };
}
