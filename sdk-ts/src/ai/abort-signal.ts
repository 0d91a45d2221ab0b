import type { StepContext } from "../handler-steps.js";

/** Aborts with the task, and with the framework's own signal, which carries the user's and its timeouts. */
export function abortSignalOf(
  step: StepContext,
  { abortSignal }: { abortSignal?: AbortSignal },
): AbortSignal {
  return abortSignal ? AbortSignal.any([step.signal, abortSignal]) : step.signal;
}
