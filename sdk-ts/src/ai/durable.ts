import { type generateText, type streamText, ToolLoopAgent } from "ai";
import { invalid } from "../errors.js";
import type { Task } from "../handler.js";
import { durableApproval } from "./approvals.js";
import type { Settings } from "./framework.js";
import { Guard } from "./guard.js";
import { durableModel } from "./model.js";
import { checkOptions, type DurableOptions } from "./options.js";
import { durableTools } from "./tools.js";

/** A `ToolLoopAgent`, whatever its tools and its output. */
interface AnyAgent {
  readonly settings: object;
  generate(call: never): unknown;
  stream(call: never): unknown;
}

/** Makes the framework's call with these arguments. `adapt` is for the settings, which an agent holds apart from them. */
type Start = (call: Settings, adapt: <Given extends object>(settings: Given) => Given) => unknown;

function adapted(task: Task, options: DurableOptions, guard: Guard, settings: Settings): Settings {
  return {
    tools: settings.tools && durableTools(task, guard, settings.tools),
    toolApproval: durableApproval(task, options, guard, settings),
    // The model is wrapped here and not in the settings, because the user's `prepareStep` may choose another.
    async prepareStep(step) {
      const prepared = await settings.prepareStep?.(step);
      return { ...prepared, model: durableModel(task, options, guard, prepared?.model ?? step.model) };
    },
  };
}

function guarded(task: Task, options: DurableOptions, start: Start): (call: Settings) => unknown {
  return (call) => {
    const guard = new Guard();
    const transforms = [guard.transform, call.experimental_transform ?? []].flat();
    return guard.watch(
      start({ ...call, experimental_transform: transforms }, (settings) => ({
        ...settings,
        ...adapted(task, options, guard, settings),
      })),
    );
  };
}

function startOf(agent: ToolLoopAgent, method: "generate" | "stream"): Start {
  const { settings } = agent;
  // Last of all, so that what the agent's own `prepareCall` chooses is durable too.
  return (call, adapt) =>
    new ToolLoopAgent<never, Record<never, never>, Record<string, unknown>, never>({
      ...settings,
      prepareCall: async (given) => adapt((await settings.prepareCall?.(given)) ?? given),
    })[method](call as never);
}

/**
 * Gives back `generateText`, `streamText` or a `ToolLoopAgent`, to be used as before, but durable within this task: each
 * call of the model or of a tool is a step, text goes to the run's stream, and an approval is a gate.
 */
export function durable<Subject extends typeof generateText | typeof streamText | AnyAgent>(
  task: Task,
  subject: Subject,
  options?: DurableOptions,
): Subject;
export function durable(task: Task, subject: unknown, options: DurableOptions = {}): unknown {
  checkOptions(options);
  if (typeof subject === "function") return guarded(task, options, (call, adapt) => subject(adapt(call)));
  const agent = subject as ToolLoopAgent | undefined;
  if (!agent?.settings) throw invalid("durable takes generateText, streamText or a ToolLoopAgent");
  return Object.assign(Object.create(agent) as object, {
    generate: guarded(task, options, startOf(agent, "generate")),
    stream: guarded(task, options, startOf(agent, "stream")),
  });
}
