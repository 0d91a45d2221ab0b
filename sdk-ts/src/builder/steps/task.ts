import type { MessageInitShape } from "@bufbuild/protobuf";
import { checkCost, checkKeys, checkName, ifSet } from "../../checks.js";
import { toDuration } from "../../duration.js";
import { invalid } from "../../errors.js";
import type { Handler, Output } from "../../handler.js";
import type * as pb from "../../proto.js";
import { checkStep, encodeRetry, type RetryPolicy, type StepDraft, type StepOptions } from "../draft.js";

export interface TaskSettings {
  /** Overrides the handler's cost. The only way to make a task cost 0. */
  costUnits?: number;
  queue?: string;
  retry?: RetryPolicy;
  /** Bounds one attempt, heartbeats or not. */
  timeoutMs?: number;
  /** How long an attempt outlives its last heartbeat. */
  leaseMs?: number;
  /** Puts the task under the shared limit of this name. */
  limitGroup?: string;
  /** A state key. The group's limit then applies to each of its values apart. */
  limitGroupKey?: string;
}

export interface TaskOptions extends StepOptions, TaskSettings {
  /** The steps that the output's `_next_step` may name; "_end" completes the run. */
  nextSteps?: readonly string[];
}

/** A task that is no step of its own: a handler or its name, alone or with settings. */
export type TaskUse<State = never, Item = never> =
  Handler<State, Output, Item> | string | ({ handler: Handler<State, Output, Item> | string } & TaskSettings);

export const TASK_KEYS = [
  "costUnits",
  "queue",
  "retry",
  "timeoutMs",
  "leaseMs",
  "limitGroup",
  "limitGroupKey",
] as const;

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
      limitGroup: options.limitGroup,
      limitGroupKey: options.limitGroupKey,
    },
  };
}

export function draftUse(what: string, use: TaskUse): ReturnType<typeof draftTask> {
  if (typeof use !== "object" || use === null || !("handler" in use)) return draftTask(use, {});
  checkKeys(what, use, ["handler", ...TASK_KEYS]);
  return draftTask(use.handler, use);
}

export function taskStep(handler: Handler | string, options: TaskOptions): StepDraft {
  checkStep("a step", options, [...TASK_KEYS, "nextSteps"]);
  const { task, ...draft } = draftTask(handler, options);
  return { ...draft, kind: { case: "task", value: task } };
}
