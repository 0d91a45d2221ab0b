import type { ToolExecutionOptions, ToolSet } from "ai";
import { invalid } from "../errors.js";
import { type StepContext, StepFailedError } from "../handler-steps.js";
import type { Task } from "../handler.js";
import { digestOf } from "../worker/steps/keys.js";
import { abortSignalOf } from "./abort-signal.js";
import type { Guard } from "./guard.js";

type Execute = (input: unknown, options: ToolExecutionOptions<unknown>) => unknown;

const MAX_ID_BYTES = 64;

const steps = new WeakMap<object, StepContext>();

/** Gives a tool its own step. Pass the second argument of its `execute`. */
export function stepOf(options: { toolCallId: string }): StepContext {
  const step = steps.get(options);
  if (!step) throw invalid("stepOf takes the second argument of a tool that a durable agent has called");
  return step;
}

/** By the call's id, since parallel calls begin in any order. Some providers pack kilobytes into an id. */
export function stepNameOf(toolName: string, toolCallId: string): string {
  return `${toolName} ${Buffer.byteLength(toolCallId) > MAX_ID_BYTES ? digestOf(toolCallId) : toolCallId}`;
}

/** A tool that yields gives its progress first and its result last. */
async function resultOf(returned: unknown): Promise<unknown> {
  if (!(Symbol.asyncIterator in Object(returned))) return returned;
  let last: unknown;
  for await (last of returned as AsyncIterable<unknown>);
  return last;
}

/** The model hears of a tool's ordinary error, and may work round it. A budget, a lost lease and the like are not its to judge. */
function isForTheModel(error: unknown): error is StepFailedError {
  // A value that the SDK refuses may well be one that the model chose.
  return (
    error instanceof StepFailedError &&
    !error.failure &&
    (!error.permanent || error.errorType === "WeirError")
  );
}

function asStep(task: Task, guard: Guard, name: string, execute: Execute): Execute {
  return async (input, given) => {
    try {
      return await task.step(stepNameOf(name, given.toolCallId), (step) => {
        const options = { ...given, abortSignal: abortSignalOf(step, given) };
        steps.set(options, step);
        return resultOf(execute(input, options));
      });
    } catch (error) {
      if (isForTheModel(error))
        throw Object.assign(new Error(error.message, { cause: error }), { name: error.errorType || "Error" });
      guard.fail(error);
      throw error;
    }
  };
}

/** Tools whose every call is a step. */
export function durableTools(task: Task, guard: Guard, tools: ToolSet): ToolSet {
  const entries = Object.entries(tools).map(([name, tool]) => [
    name,
    tool.execute
      ? { ...tool, execute: asStep(task, guard, name, (tool.execute as Execute).bind(tool)) }
      : tool,
  ]);
  return Object.fromEntries(entries) as ToolSet;
}
