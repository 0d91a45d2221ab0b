import { inspect, types } from "node:util";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { PermanentError, ReleaseTask } from "../handler.js";
import { stringifyJson } from "../json.js";
import type * as pb from "../proto.js";
import { MAX_REQUEST_BYTES } from "../transport/messages.js";

export interface Outcome {
  outcome: MessageInitShape<typeof pb.TaskResultSchema>["outcome"];
  /** At least what the outcome adds to a request. */
  bytes: number;
}

/** Leaves room for the token and the rest of the request. */
const MAX_OUTPUT_BYTES = MAX_REQUEST_BYTES - 4096;

/** What the service keeps of an error. */
const MAX_MESSAGE_LENGTH = 2000;
const MAX_STACK_LENGTH = 8000;

export const RELEASED: Outcome = { outcome: { case: "releaseAfter", value: {} }, bytes: 16 };

export function failed(fullMessage: string, permanent: boolean, fullStack = ""): Outcome {
  const message = fullMessage.slice(0, MAX_MESSAGE_LENGTH);
  const stack = fullStack.slice(0, MAX_STACK_LENGTH);
  return {
    outcome: { case: "error", value: { message, permanent, stack } },
    bytes: Buffer.byteLength(message) + Buffer.byteLength(stack) + 16,
  };
}

/** An output that cannot be sent fails for good: another attempt would be paid for, and end the same way. */
export function returned(output: unknown): Outcome {
  let json: string;
  try {
    json = output === undefined ? "{}" : stringifyJson(output, "the handler's output");
  } catch (error) {
    return failed(describe(error), true);
  }
  const bytes = Buffer.byteLength(json);
  if (bytes <= MAX_OUTPUT_BYTES) return { outcome: { case: "outputJson", value: json }, bytes };
  return failed(
    `the handler's output takes ${bytes} bytes, too many for a request of 8 MiB: store it elsewhere and return a reference`,
    true,
  );
}

export function threw(error: unknown): Outcome {
  if (error instanceof ReleaseTask)
    return { ...RELEASED, outcome: { case: "releaseAfter", value: error.after } };
  return failed(describe(error), error instanceof PermanentError, isError(error) ? stackOf(error) : "");
}

function isError(value: unknown): value is Error {
  return value instanceof Error || types.isNativeError(value);
}

function describe(error: unknown): string {
  const text: unknown = isError(error) ? error.message || error.name : error;
  return typeof text === "string" ? text : inspect(text);
}

function stackOf({ stack }: Error): string {
  return typeof stack === "string" ? stack : "";
}
