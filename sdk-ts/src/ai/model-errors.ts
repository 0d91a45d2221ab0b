// Each try of a model call is a step, and the framework's own `maxRetries` decides whether another follows. A replay has
// only a step's stored error to go by, so the error's name says whether it may be retried.
import { APICallError } from "ai";
import { isError, messageOf } from "../describe-error.js";
import { PermanentError } from "../errors.js";
import { StepFailedError } from "../handler-steps.js";

const RETRYABLE = "RetryableModelError";

/** The provider would not take the call, so it has cost nothing. */
export function isRefusal(error: unknown): boolean {
  return isError(error) && "statusCode" in error && Number(error.statusCode) >= 400;
}

/** What a model's step throws. Once the framework has passed some of a reply on, it cannot start that reply again. */
export function stepErrorOf(cause: unknown, isPartlyDelivered: boolean): unknown {
  // An error that arrives in a stream is often the provider's plain JSON.
  const { message = messageOf(cause), isRetryable } = Object(cause) as {
    message?: string;
    isRetryable?: boolean;
  };
  if (isRetryable === false && isRefusal(cause)) return new PermanentError(message, { cause });
  if (isRetryable && !isPartlyDelivered)
    return Object.assign(new Error(message, { cause }), { name: RETRYABLE });
  return isError(cause) ? cause : new Error(message, { cause });
}

/** The error that makes the framework try again, if the step's failure allows that. */
export function retrySignalOf(error: unknown): APICallError | undefined {
  if (!(error instanceof StepFailedError) || error.errorType !== RETRYABLE) return undefined;
  const original = (error.cause as Error | undefined)?.cause as Partial<APICallError> | undefined;
  return new APICallError({
    message: error.message,
    url: original?.url ?? "",
    requestBodyValues: undefined,
    // A replay need not sit through the pause again.
    responseHeaders: original ? original.responseHeaders : { "retry-after-ms": "0" },
    isRetryable: true,
    cause: error,
  });
}
