import type { Task } from "@weir/sdk/proto";
import type { Decision } from "../decision.js";
import { millisOf } from "../duration.js";
import type { StepContext } from "../plan.js";
import type { Failure } from "../run.js";
import { ALL, type Quorum } from "./quorum.js";

export const DEFAULT_QUEUE = "default";

/** How the tasks of a step are leased and retried. */
export interface TaskPlan {
  readonly handler: string;
  readonly queue: string;
  readonly costUnits: number | undefined;
  readonly maxAttempts: number;
  readonly initialBackoffMs: number;
  readonly maxBackoffMs: number;
  readonly leaseMs: number;
  readonly timeoutMs: number | undefined;
  readonly maxConcurrency: number;
  readonly quorum: Quorum;
  /** Set for a for-each. */
  readonly itemsKey?: string;
}

export function compileTask(task: Task, { definition }: StepContext): TaskPlan {
  const initialBackoff = task.retry?.initialBackoff ?? definition.retry?.initialBackoff;
  const maxBackoff = task.retry?.maxBackoff ?? definition.retry?.maxBackoff;
  const initialBackoffMs = initialBackoff ? millisOf(initialBackoff) : 1000;
  return {
    handler: task.handler,
    queue: task.queue || definition.queue || DEFAULT_QUEUE,
    costUnits: task.costUnits === undefined ? undefined : Number(task.costUnits),
    maxAttempts: task.retry?.maxAttempts ?? definition.retry?.maxAttempts ?? 3,
    initialBackoffMs,
    maxBackoffMs: maxBackoff ? millisOf(maxBackoff) : Math.max(60_000, initialBackoffMs),
    leaseMs: task.lease ? millisOf(task.lease) : 30_000,
    timeoutMs: task.timeout && millisOf(task.timeout),
    maxConcurrency: Infinity,
    quorum: ALL,
  };
}

/** An output that cannot be applied fails the run. If it still cannot after a retry, its task runs again. */
export function refuseOutput(decision: Decision, failure: Failure): void {
  if (decision.run.work?.held?.refused) decision.emit({ type: "outputDropped", note: true });
  else decision.fail(failure);
}
