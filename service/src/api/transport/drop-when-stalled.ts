import { Code, ConnectError } from "@connectrpc/connect";
import { WorkflowService } from "@weir/sdk/proto";
import type { Cancellation } from "../../runtime/replica.js";
import { type Call, onceSent, type Route } from "../route.js";

const STALL_MS = 30_000;

/** Every function that a message has passed through keeps it while the stream is idle, so it must weigh nothing. */
function empty(message: unknown): void {
  for (const field of Object.values(message as object)) if (Array.isArray(field)) field.length = 0;
}

/**
 * Passes messages on as fast as the consumer asks for them, and cancels the call if it asks for nothing for too
 * long. A cancelled call's source is released without waiting for the consumer, since neither library finishes a
 * write to a client that has gone. A consumer that does come back hears UNAVAILABLE.
 * The consumer must be done with a message before it asks for the next.
 */
export async function* dropWhenStalled<T>(
  source: AsyncIterable<T>,
  cancellation: Cancellation,
  stallMs = STALL_MS,
): AsyncGenerator<T> {
  const iterator = source[Symbol.asyncIterator]();
  let timer: NodeJS.Timeout | undefined;
  cancellation.onCancel(() => {
    clearTimeout(timer);
    iterator.return?.().catch(() => undefined);
  });

  for await (const message of { [Symbol.asyncIterator]: () => iterator }) {
    if (cancellation.cancelled) break;
    timer = setTimeout(() => cancellation.cancel(), stallMs).unref();
    try {
      yield message;
    } finally {
      clearTimeout(timer);
    }
    empty(message);
  }
  if (cancellation.cancelled) {
    throw new ConnectError("the stream was not read in time; call again to resume", Code.Unavailable);
  }
}

/**
 * The last message of a stream that was dropped stays in the port, and keeps its room, until the consumer comes back.
 * So one that stays away for as long again is cut off. A batch is spared: gRPC clients may take a stream that is cut
 * off for one that never began, and send it again.
 */
export function cutOffWhenDropped(route: Route, call: Call, cutOff: () => void, stallMs = STALL_MS): void {
  if (route.method === WorkflowService.method.batch) return;
  call.cancellation.onCancel(() => {
    const timer = setTimeout(cutOff, stallMs).unref();
    onceSent(call, () => clearTimeout(timer));
  });
}
