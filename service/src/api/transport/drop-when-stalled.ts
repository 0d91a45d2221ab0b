import { Code, ConnectError } from "@connectrpc/connect";
import type { Cancellation } from "../../runtime/cancellation.js";

const STALL_MS = 30_000;

/**
 * Passes messages on as fast as the consumer asks for them. If it asks for nothing for too long, the source is
 * released at once, and the consumer hears UNAVAILABLE whenever it does come back.
 */
export async function* dropWhenStalled<T>(
  source: AsyncIterable<T>,
  cancellation: Cancellation,
  stallMs = STALL_MS,
): AsyncGenerator<T> {
  const iterator = source[Symbol.asyncIterator]();
  let dropped: ConnectError | undefined;
  function drop(): void {
    dropped = new ConnectError(
      `the client took nothing for ${stallMs} ms; call again to resume`,
      Code.Unavailable,
    );
    cancellation.cancel();
    iterator.return?.().catch(() => undefined);
  }

  for await (const message of { [Symbol.asyncIterator]: () => iterator }) {
    const timer = setTimeout(drop, stallMs).unref();
    try {
      yield message;
    } finally {
      clearTimeout(timer);
    }
    if (dropped) throw dropped;
  }
}
