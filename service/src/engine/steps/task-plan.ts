import { FailureReason, type Task } from "@weir/sdk/proto";
import type { Decision } from "../decision.js";
import { millisOf } from "../duration.js";
import { invalid } from "../errors.js";
import type { State } from "../json/state.js";
import { nameIn, objectOf } from "../json/text.js";
import { ledgerName } from "../permits/permits.js";
import type { StepContext } from "../plan.js";
import { type Failure, stepOf } from "../run.js";
import { NEXT_STEP_KEY, readOutput } from "../work.js";
import { ALL, type Quorum } from "./quorum.js";
import { lacking } from "./state-keys.js";

export const DEFAULT_QUEUE = "default";

/** How the tasks of a step are leased and retried. */
export interface TaskPlan {
  readonly handler: string;
  readonly queue: string;
  readonly costUnits: number | undefined;
  readonly maxAttempts: number;
  /** No attempt follows one that fails this long after the first did. */
  readonly retryForMs?: number;
  readonly initialBackoffMs: number;
  readonly maxBackoffMs: number;
  readonly leaseMs: number;
  readonly timeoutMs: number | undefined;
  readonly maxConcurrency: number;
  readonly quorum: Quorum;
  /** The ledger of the queue's shared limit, should it have one. */
  readonly queueLedger: string;
  readonly limitGroup: string;
  readonly limitGroupKey: string;
  /** Set for a for-each. */
  readonly itemsKey?: string;
}

const MAX_GROUP_VALUE_BYTES = 256;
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

/** Empty if the task's group does not depend on the state, and undefined if the state does not name one. */
export function groupValueOf(state: State, { limitGroupKey }: TaskPlan): string | undefined {
  if (!limitGroupKey) return "";
  const value = nameIn(state.get(limitGroupKey));
  return value && Buffer.byteLength(value) <= MAX_GROUP_VALUE_BYTES ? value : undefined;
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
  if (run.work?.held?.refused)
    decision.emit({ type: "outputDropped", note: true, undoable: stepOf(run).undo && true });
  else decision.fail(failure);
}

/** What a task whose output goes straight into the state merges. */
export function mergedOutput(_item: number, output = "{}"): string {
  return objectOf(readOutput(output).members);
}
