import type { MessageInitShape } from "@bufbuild/protobuf";
import { messageOf, stackOf } from "../describe-error.js";
import { PermanentError } from "../errors.js";
import { OutputError } from "../handler-schemas.js";
import { StepFailedError } from "../handler-steps.js";
import { ReleaseTask } from "../handler.js";
import { stringifyJson } from "../json.js";
import type * as pb from "../proto.js";
import { MAX_REQUEST_BYTES } from "../transport/messages.js";

export interface Outcome {
  outcome: MessageInitShape<typeof pb.TaskResultSchema>["outcome"];
  /** At least what the outcome adds to a request. */
  bytes: number;
  /** With an error or a release: the handler's work may have taken effect. */
  interrupted?: boolean;
  stillRunning?: boolean;
}

/** Leaves room for the token and the rest of the request. */
const MAX_OUTPUT_BYTES = MAX_REQUEST_BYTES - 4096;

/** What the service keeps of an error. */
export const MAX_MESSAGE_LENGTH = 2000;
const MAX_STACK_LENGTH = 8000;

export const RELEASED: Outcome = { outcome: { case: "releaseAfter", value: {} }, bytes: 16 };

/** For a handler that a stopping worker leaves running. */
export const ABANDONED: Outcome = { ...RELEASED, interrupted: true, stillRunning: true };

function failed(
  fullMessage: string,
  permanent: boolean,
  fullStack = "",
  uncaughtKeys: string[] = [],
): Outcome {
  const message = fullMessage.slice(0, MAX_MESSAGE_LENGTH);
  const stack = fullStack.slice(0, MAX_STACK_LENGTH);
  return {
    outcome: { case: "error", value: { message, permanent, stack, uncaughtKeys } },
    bytes: Buffer.byteLength(message) + Buffer.byteLength(stack) + bytesOfKeys(uncaughtKeys),
  };
}

function bytesOfKeys(keys: readonly string[]): number {
  return keys.reduce((sum, key) => sum + Buffer.byteLength(key) + 4, 16);
}

export function suspended(keys: string[]): Outcome {
  return { outcome: { case: "suspend", value: { keys } }, bytes: bytesOfKeys(keys) };
}

/** It fails for good, since another attempt would be paid for and end the same way. But the work was done. */
export function unsendable(message: string): Outcome {
  return { ...failed(message, true), interrupted: true };
}

export function returned(output: unknown): Outcome {
  let json: string;
  try {
    json = output === undefined ? "{}" : stringifyJson(output, "the handler's output");
  } catch (error) {
    return unsendable(messageOf(error));
  }
  const bytes = Buffer.byteLength(json);
  if (bytes <= MAX_OUTPUT_BYTES) return { outcome: { case: "outputJson", value: json }, bytes };
  return unsendable(
    `the handler's output takes ${bytes} bytes, too many for a request of 8 MiB: store it elsewhere and return a reference`,
  );
}

/** With a `PermanentError`, even a handler that was aborted vouches that its work failed. */
export function threw(error: unknown, aborted: boolean, uncaughtKeys?: string[]): Outcome {
  if (error instanceof ReleaseTask)
    return { ...RELEASED, outcome: { case: "releaseAfter", value: error.after }, interrupted: aborted };
  if (error instanceof OutputError) return unsendable(error.message);
  const permanent = error instanceof PermanentError || (error instanceof StepFailedError && error.permanent);
  return {
    ...failed(messageOf(error), permanent, stackOf(error), uncaughtKeys),
    interrupted: aborted && !permanent,
  };
}
