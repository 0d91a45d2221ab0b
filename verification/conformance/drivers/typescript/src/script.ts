import { BudgetExceededError, handler, PermanentError, StepFailedError, type Task } from "@weir/sdk";
import { hold, send } from "./handlers.js";

/** The fields of every action together. */
interface Action
  extends
    Record<"name" | "message" | "workflow" | "text", string>,
    Record<"ms" | "units", number>,
    Partial<Record<"limitGroup" | "limitGroupValue" | "prompt", string>>,
    Partial<Record<"costUnits" | "maxAttempts" | "times" | "timeoutMs" | "quorum", number>>,
    Partial<Record<"permanent" | "byKey", boolean>> {
  do: keyof typeof ACTIONS;
  body?: Action[];
  value: object;
  kind?: "decision" | "approval" | "input";
  ids: string[];
}

const reached = new Map<string, number>();

async function follow(task: Task, actions: Action[] = []): Promise<unknown[]> {
  const results = [];
  for (const action of actions) results.push(await perform(action, task));
  return results;
}

async function perform(action: Action, task: Task): Promise<unknown> {
  return (await ACTIONS[action.do](action, task)) ?? null;
}

function describe(error: unknown): object {
  if (error instanceof BudgetExceededError) return { error: "budget", budget: error.budget };
  if (!(error instanceof StepFailedError)) return { error: "other", message: String(error) };
  const { step, message, permanent, failure } = error;
  return { error: "step", step, message, permanent, reason: failure?.reason ?? "" };
}

const ACTIONS = {
  value: ({ value }: Action): unknown => value,
  attempt: (_: Action, task: Task): number => task.attempt,
  hold: (_: Action, task: Task): Promise<object> => hold(task, task.signal),
  fail({ message, permanent, times = Infinity }: Action, { runId }: Task): void {
    const count = (reached.get(runId + message) ?? 0) + 1;
    reached.set(runId + message, count);
    if (count <= times) throw permanent ? new PermanentError(message) : new Error(message);
  },
  parallel: ({ body = [] }: Action, task: Task): Promise<unknown> =>
    Promise.all(body.map((action) => perform(action, task))),
  try: ({ body }: Action, task: Task): Promise<unknown> =>
    follow(task, body).catch((error: unknown) => {
      send({ notice: "caught", runId: task.runId });
      return describe(error);
    }),
  step: (
    { name, body, costUnits, limitGroup, limitGroupValue, maxAttempts }: Action,
    task: Task,
  ): Promise<unknown> =>
    task.step(
      name,
      ({ id: stepId, attempt }) => {
        send({ notice: "called", runId: task.runId, taskId: task.id, name, stepId, attempt });
        return follow(task, body);
      },
      {
        costUnits,
        limitGroup,
        limitGroupValue,
        retry: maxAttempts ? { maxAttempts, initialBackoffMs: 1 } : undefined,
      },
    ),
  cost: ({ units }: Action, task: Task): void => task.reportCost(units),
  budget: (_: Action, { budget }: Task): number | null =>
    budget.costUnitsLeft < Infinity ? budget.costUnitsLeft : null,
  write: ({ value }: Action, task: Task): void => task.stream.write(value),
  sleep: ({ ms, name }: Action, task: Task): Promise<void> => task.sleep(ms, { name }),
  signal: ({ name, timeoutMs }: Action, task: Task): Promise<object> =>
    task.waitForSignal(name, { timeoutMs }),
  ask: ({ name, kind, prompt, timeoutMs }: Action, task: Task): Promise<object> =>
    task.ask(name, { kind, prompt, timeoutMs }),
  run: ({ workflow, value, name, timeoutMs }: Action, task: Task): Promise<object> =>
    task.runWorkflow(workflow, value, { name, timeoutMs }),
  runs: ({ ids, byKey, quorum, name, timeoutMs }: Action, task: Task): Promise<object> =>
    task.waitForWorkflows(ids, { byKey, quorum, name, timeoutMs }),
  save: async ({ name, text }: Action, task: Task): Promise<number> =>
    (await task.artifacts.write(name, text)).sizeBytes,
  load: async ({ name }: Action, task: Task): Promise<string> => (await task.artifacts.read(name)).toString(),
};

export const script = handler("script", async (state: { script: Action[] }, task) => ({
  results: await follow(task, state.script),
}));
