import { Code, ConnectError } from "@connectrpc/connect";

// Clients commonly refuse trailers above 8 KiB, and percent-encoding can triple the message.
const MAX_MESSAGE_BYTES = 1500;

/** The same error, with a message that fits in a trailer. A message may quote whatever the caller sent. */
export function sendableError(reason: unknown): ConnectError {
  const { rawMessage, code, details } = ConnectError.from(reason, Code.Internal);
  // Going through UTF-8 also replaces lone surrogates, on which both libraries would throw.
  const error = new ConnectError(Buffer.from(rawMessage).toString("utf8", 0, MAX_MESSAGE_BYTES), code);
  error.details = details;
  return error;
}
