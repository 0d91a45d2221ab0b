import type { StepContext } from "../handler-steps.js";
import type { Task } from "../handler.js";
import { abortSignalOf } from "./abort-signal.js";
import type { Model, ModelCall, ModelUsage, Part } from "./framework.js";
import { isRefusal, stepErrorOf } from "./model-errors.js";
import type { DurableOptions } from "./options.js";
import { fromStored, toStored } from "./reply.js";

/** Hears the parts of a reply as they arrive. It hears none when the step is replayed. */
export interface Listener {
  hear(part: Part): void;
  readonly hasDelivered: boolean;
}

function tokensOf({ inputTokens, outputTokens }: ModelUsage): number {
  return (inputTokens.total ?? 0) + (outputTokens.total ?? 0);
}

async function* partsOf(model: Model, call: ModelCall, step: StepContext): AsyncGenerator<Part> {
  const { stream } = await model.doStream({ ...call, abortSignal: abortSignalOf(step, call) });
  // Where the provider gives no id or time, the framework would make up other ones for each replay.
  yield { type: "response-metadata", id: step.id, timestamp: new Date() };
  let isFinished = false;
  for await (const part of stream) {
    if (part.type === "error") throw part.error;
    isFinished ||= part.type === "finish";
    yield part;
  }
  if (!isFinished) throw new Error("the model's reply broke off");
}

/** Makes one call of the model as a step. It always asks for a stream, so that the run's readers get the text at once. */
export async function modelStep(
  task: Task,
  options: DurableOptions,
  model: Model,
  call: ModelCall,
  listener?: Listener,
): Promise<Part[]> {
  const {
    name = "model",
    costUnits = 1,
    costOf = tokensOf,
    writeText = true,
    limitGroup,
    limitGroupValue,
  } = options;
  const run = async (step: StepContext): Promise<Part[]> => {
    const parts: Part[] = [];
    try {
      for await (const part of partsOf(model, call, step)) {
        parts.push(part);
        if (part.type === "text-delta" && part.delta && writeText) step.stream.write(part.delta);
        // Without usage the call was not free: its cost is unknown, and the reservation stands.
        if (part.type === "finish" && tokensOf(part.usage) > 0)
          step.reportCost(Math.ceil(costOf(part.usage, model.modelId)));
        listener?.hear(part);
      }
    } catch (error) {
      if (parts.length === 0 && isRefusal(error)) step.reportCost(0);
      throw stepErrorOf(error, listener?.hasDelivered ?? false);
    }
    return toStored(parts);
  };
  const reserved = typeof costUnits === "function" ? Math.ceil(costUnits(call)) : costUnits;
  return (await task.step(name, run, { costUnits: reserved, limitGroup, limitGroupValue })).map(fromStored);
}
