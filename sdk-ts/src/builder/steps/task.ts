import type { MessageInitShape } from "@bufbuild/protobuf";
import { checkCost, checkKeys, checkName, ifSet } from "../../checks.js";
import { toDuration } from "../../duration.js";
import { invalid } from "../../errors.js";
import type { Handler } from "../../handler.js";
import type * as pb from "../../proto.js";
import { encodeRetry, type RetryPolicy, type StepDraft, type StepOptions } from "../draft.js";

export interface TaskOptions extends StepOptions {
  /** Overrides the handler's cost. The only way to make a task cost 0. */
  costUnits?: number;
  queue?: string;
  retry?: RetryPolicy;
  /** Bounds one attempt, heartbeats or not. */
  timeoutMs?: number;
  /** How long an attempt outlives its last heartbeat. */
  leaseMs?: number;
  /** The steps that the output's `_next_step` may name; "_end" completes the run. */
  nextSteps?: readonly string[];
}

export const TASK_KEYS = ["name", "costUnits", "queue", "retry", "timeoutMs", "leaseMs"] as const;

/** The part that plain steps and for-each steps share. */
export function draftTask(
  handler: Handler | string,
  options: TaskOptions,
): Omit<StepDraft, "kind"> & { task: MessageInitShape<typeof pb.TaskSchema> } {
  if (typeof handler === "function") throw invalid("a step takes a handler: wrap the function in handler()");
  const name = checkName("a step's handler name", typeof handler === "string" ? handler : handler?.name);
  return {
    name: options.name,
    defaultName: name,
    handlers: typeof handler === "string" ? [] : [{ handler, queue: options.queue ?? "" }],
    task: {
      handler: name,
      costUnits: ifSet(options.costUnits, (cost) => checkCost("costUnits", cost)),
      queue: options.queue,
      retry: ifSet(options.retry, encodeRetry),
      timeout: ifSet(options.timeoutMs, (ms) => toDuration("timeoutMs", ms)),
      lease: ifSet(options.leaseMs, (ms) => toDuration("leaseMs", ms)),
      nextSteps: options.nextSteps?.slice(),
    },
  };
}

export function taskStep(handler: Handler | string, options: TaskOptions): StepDraft {
  checkKeys("a step", options, [...TASK_KEYS, "nextSteps"]);
  const { task, ...draft } = draftTask(handler, options);
  return { ...draft, kind: { case: "task", value: task } };
}
