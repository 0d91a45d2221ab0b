// Where the framework would end its loop to ask a user, the handler waits at a gate, and the loop goes on with the answer.
import type { SingleToolApprovalFunction, ToolApprovalStatus, ToolSet } from "ai";
import { StepFailedError } from "../handler-steps.js";
import type { Task } from "../handler.js";
import { stringifyJson } from "../json.js";
import type { Settings } from "./framework.js";
import type { Guard } from "./guard.js";
import type { DurableOptions } from "./options.js";
import { stepNameOf } from "./tools.js";

type RuleFunction = SingleToolApprovalFunction<unknown, unknown, unknown>;
type Rule = ToolApprovalStatus | (() => ToolApprovalStatus | PromiseLike<ToolApprovalStatus>);

interface ToolCall {
  toolName: string;
  toolCallId: string;
  input: unknown;
}

/** The most that a gate takes. */
const MAX_PROMPT_BYTES = 16_384;

async function ask(
  task: Task,
  { toolName, input }: ToolCall,
  timeoutMs: number | undefined,
): Promise<ToolApprovalStatus> {
  const prompt = `${toolName}(${stringifyJson(input, "a tool's input")})`;
  // Cut short, it would have someone approve what they have not seen.
  if (Buffer.byteLength(prompt) > MAX_PROMPT_BYTES)
    return { type: "denied", reason: "The call was denied: its input is too long to show for approval." };
  try {
    const { approved, data } = await task.ask(toolName, { prompt, timeoutMs });
    if (approved) return "approved";
    return {
      type: "denied",
      reason: typeof data.reason === "string" ? `The call was denied: ${data.reason}` : undefined,
    };
  } catch (error) {
    if (!(error instanceof StepFailedError) || error.failure?.reason !== "timed_out") throw error;
    return { type: "denied", reason: "The call was denied: nobody approved it in time." };
  }
}

/** A tool's own `needsApproval`, in the form of the setting `toolApproval`. */
function ownRuleOf({ needsApproval }: ToolSet[string]): ToolApprovalStatus | RuleFunction {
  if (typeof needsApproval !== "function") return needsApproval ? "user-approval" : undefined;
  return async (input, { toolCallId, messages, toolContext: context }) =>
    (await needsApproval(input as never, { toolCallId, messages, context: context as never }))
      ? "user-approval"
      : undefined;
}

export function durableApproval(
  task: Task,
  options: DurableOptions,
  guard: Guard,
  { tools = {}, toolApproval = {} }: Settings,
): Settings["toolApproval"] {
  async function decide(call: ToolCall, rule: Rule): Promise<ToolApprovalStatus> {
    try {
      // A function may answer otherwise on a replay, and a call that was rejected would then run unasked.
      const status =
        typeof rule === "function"
          ? await task.step(`approval of ${stepNameOf(call.toolName, call.toolCallId)}`, rule)
          : rule;
      const type = typeof status === "object" ? status?.type : status;
      return type === "user-approval" ? await ask(task, call, options.approvalTimeoutMs) : status;
    } catch (error) {
      guard.fail(error);
      throw error;
    }
  }

  if (typeof toolApproval === "function") return (asked) => decide(asked.toolCall, () => toolApproval(asked));
  const rules = new Map(Object.entries(toolApproval as Record<string, ToolApprovalStatus | RuleFunction>));
  const entries = Object.entries(tools).map(([toolName, tool]): [string, RuleFunction] => {
    const rule = rules.get(toolName) ?? ownRuleOf(tool);
    return [
      toolName,
      (input, about) =>
        decide(
          { toolName, toolCallId: about.toolCallId, input },
          typeof rule === "function" ? () => rule(input, about) : rule,
        ),
    ];
  });
  return Object.fromEntries(entries);
}
