// The AI SDK's types. Some belong to its provider package, which a program need not have installed, so they are derived.
import type {
  PrepareStepFunction,
  StreamTextTransform,
  ToolApprovalConfiguration,
  ToolSet,
  wrapLanguageModel,
} from "ai";

export type Model = ReturnType<typeof wrapLanguageModel>;
export type ModelCall = Parameters<Model["doStream"]>[0];
export type WholeReply = Awaited<ReturnType<Model["doGenerate"]>>;
export type StreamedReply = Awaited<ReturnType<Model["doStream"]>>;
export type ModelUsage = WholeReply["usage"];
export type Part = StreamedReply["stream"] extends ReadableStream<infer Each> ? Each : never;
export type Transform = StreamTextTransform<ToolSet>;

/** What the adapter replaces among the settings of `generateText`, `streamText` or an agent. */
export interface Settings {
  tools?: ToolSet;
  toolApproval?: ToolApprovalConfiguration<ToolSet, unknown>;
  prepareStep?: PrepareStepFunction<ToolSet>;
  experimental_transform?: Transform | Transform[];
}
