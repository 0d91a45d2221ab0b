import { Code, ConnectError } from "@connectrpc/connect";
import type { Cancellation } from "../../runtime/cancellation.js";

const STALL_MS = 30_000;

/**
 * Passes messages on as fast as the consumer asks for them, and cancels the call if it asks for nothing for too
 * long. A cancelled call's source is released without waiting for the consumer, since neither library finishes a
 * write to a client that has gone. A consumer that does come back hears UNAVAILABLE.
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
  }
  if (cancellation.cancelled) {
    throw new ConnectError("the stream was not read in time; call again to resume", Code.Unavailable);
  }
}
