import { FailureReason, type Task } from "@weir/sdk/proto";
import type { State } from "../json/state.js";
import { objectOf } from "../json/text.js";
import type { Decision } from "../model/decision.js";
import { ledgerName } from "../model/permits.js";
import { groupValueOf, type StepContext, type TaskPlan } from "../model/plan.js";
import { NEXT_STEP_KEY, readOutput } from "../model/progress/work.js";
import { ALL } from "../model/quorum.js";
import { type Failure, stepOf } from "../model/run.js";
import { millisOf } from "../support/duration.js";
import { invalid } from "../support/errors.js";
import { lacking } from "./state-keys.js";

export const DEFAULT_QUEUE = "default";

const NO_JUMPS = "only a plain task step can jump; put one after this step";

export function compileTask(task: Task, { definition }: StepContext, path: string): TaskPlan {
  const { limitGroup, limitGroupKey } = task;
  if (limitGroupKey && !limitGroup) throw invalid(`${path}.limit_group_key`, "needs a limit_group");
  const initialBackoff = task.retry?.initialBackoff ?? definition.retry?.initialBackoff;
  const maxBackoff = task.retry?.maxBackoff ?? definition.retry?.maxBackoff;
  const initialBackoffMs = initialBackoff ? millisOf(initialBackoff) : 1000;
  const queue = task.queue || definition.queue || DEFAULT_QUEUE;
  return {
    handler: task.handler,
    queue,
    queueLedger: ledgerName({ kind: "queue", name: queue, value: "" }),
    costUnits: task.costUnits === undefined ? undefined : Number(task.costUnits),
    maxAttempts: task.retry?.maxAttempts ?? definition.retry?.maxAttempts ?? 3,
    initialBackoffMs,
    maxBackoffMs: maxBackoff ? millisOf(maxBackoff) : Math.max(60_000, initialBackoffMs),
    leaseMs: task.lease ? millisOf(task.lease) : 30_000,
    timeoutMs: task.timeout && millisOf(task.timeout),
    maxConcurrency: Infinity,
    quorum: ALL,
    limitGroup,
    limitGroupKey,
  };
}

/** For a task that is part of a step, and so cannot say where the run goes next. */
export function compileFixedTask(task: Task, context: StepContext, path: string): TaskPlan {
  if (task.nextSteps.length > 0) throw invalid(`${path}.next_steps`, NO_JUMPS);
  return compileTask(task, context, path);
}

/** The failure for such a task's output, if it tries to. */
export function jumpIn(output: string): Failure | undefined {
  if (!output.includes(NEXT_STEP_KEY) || readOutput(output).jump === undefined) return undefined;
  return {
    reason: FailureReason.INVALID_OUTPUT,
    message: `the output has a ${NEXT_STEP_KEY}, but ${NO_JUMPS}`,
  };
}

export function groupMissing(state: State, plan: TaskPlan): Failure | undefined {
  return groupValueOf(state, plan) === undefined
    ? lacking(state, plan.limitGroupKey, "a short string or an integer")
    : undefined;
}

/** Fails the run unless the state names the group of each task. */
export function tasksMayBegin(decision: Decision, plans: readonly TaskPlan[]): boolean {
  return !plans.some((plan) => decision.fail(groupMissing(decision.run.state, plan)));
}

/** An output that cannot be applied fails the run. If it still cannot after a retry, its task runs again. */
export function refuseOutput(decision: Decision, failure: Failure): void {
  const { run } = decision;
  if (run.progress.work?.held?.refused)
    decision.emit({ type: "outputDropped", note: true, undoable: stepOf(run).undo && true });
  else decision.fail(failure);
}

/** What a task whose output goes straight into the state merges. */
export function mergedOutput(_item: number, output = "{}"): string {
  return objectOf(readOutput(output).members);
}
