import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import type { Task } from "@weir/sdk";
import { durable, type DurableOptions } from "@weir/sdk/ai";
import {
  generateText,
  isStepCount,
  type LanguageModel,
  streamText,
  tool,
  type ToolApprovalConfiguration,
  ToolLoopAgent,
  type ToolSet,
} from "ai";
import { z } from "zod";

export interface Settings {
  model: LanguageModel;
  tools?: ToolSet;
  toolApproval?: ToolApprovalConfiguration<ToolSet, unknown>;
  maxRetries?: number;
  stopWhen?: ReturnType<typeof isStepCount>;
}

type Way = (task: Task, settings: Settings, options?: DurableOptions) => PromiseLike<string>;

const LOOP = { stopWhen: isStepCount(200) };
const prompt = "Go";

/** Each way of running an agent, giving its last text. */
export const WAYS: Record<"generateText" | "streamText" | "agent.generate" | "agent.stream", Way> = {
  generateText: async (task, settings, options) =>
    (await durable(task, generateText, options)({ ...LOOP, ...settings, prompt })).text,
  streamText: (task, settings, options) =>
    durable(task, streamText, options)({ ...LOOP, ...settings, prompt }).text,
  "agent.generate": async (task, settings, options) =>
    (await durable(task, new ToolLoopAgent({ ...LOOP, ...settings }), options).generate({ prompt })).text,
  "agent.stream": async (task, settings, options) =>
    (await durable(task, new ToolLoopAgent({ ...LOOP, ...settings }), options).stream({ prompt })).text,
};

export const modelAt = (baseURL: string, id = "test") =>
  createOpenAICompatible({ name: "test", baseURL, includeUsage: true, supportsStructuredOutputs: true })(id);

export const toolOf = (execute: (input: { n: number }, options: { toolCallId: string }) => unknown) =>
  tool({ inputSchema: z.object({ n: z.number() }), execute });

/** One unit for each call of the model. */
export const BY_THE_CALL = { costUnits: 1, costOf: () => 1 };
