import type { Task } from "../handler.js";
import type { Attempt } from "./attempt.js";
import type { WorkerSettings } from "./options.js";
import { type Outcome, returned, threw } from "./outcome.js";

function isPromiseLike(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as Partial<PromiseLike<unknown>> | null | undefined)?.then === "function";
}

/** Calls the attempt's handler, and says once how it ended. It says so at once if the handler does not wait. */
export function runHandler(
  { id, handlers }: WorkerSettings,
  attempt: Attempt,
  task: () => Task,
  onEnd: (attempt: Attempt, outcome: Outcome) => void,
): void {
  const end = (outcome: Outcome): void =>
    attempt.steps ? attempt.steps.finish(outcome) : onEnd(attempt, outcome);
  const succeed = (value: unknown): void => end({ interrupted: attempt.aborted, ...returned(value) });
  const fail = (error: unknown): void =>
    end(threw(error, attempt.aborted, attempt.steps?.failures.uncaughtKeys(error)));
  try {
    const { handler: name } = attempt.leased;
    const handler = handlers.get(name);
    if (!handler) throw new Error(`worker ${id} does not serve the handler "${name}"`);
    const output = handler.run(attempt.state() as never, task() as never);
    if (isPromiseLike(output)) Promise.resolve(output).then(succeed, fail);
    else succeed(output);
  } catch (error) {
    fail(error);
  }
}
