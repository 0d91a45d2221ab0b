import { type DescMessage, DescMethod, fromBinary, type Message } from "@bufbuild/protobuf";
import { Code, ConnectError } from "@connectrpc/connect";
import type { Readable } from "node:stream";
import { MAX_REQUEST_BYTES } from "../route.js";

/** Far enough above the service's own ceilings on nesting that their clearer refusals come first. */
export const READ_OPTIONS = { recursionLimit: 512 };

// The libraries call these faults RESOURCE_EXHAUSTED and INTERNAL, which would invite a retry or blame the service.

export function tooLarge(bytes: number): ConnectError {
  return badRequest(`the request has ${bytes} bytes, and the limit is ${MAX_REQUEST_BYTES}`);
}

export function badRequest(message: string): ConnectError {
  return new ConnectError(message, Code.InvalidArgument);
}

export function decodeRequest(schema: DescMessage, bytes: Uint8Array): Message {
  if (bytes.length > MAX_REQUEST_BYTES) throw tooLarge(bytes.length);
  try {
    return fromBinary(schema, bytes, READ_OPTIONS);
  } catch (error) {
    throw badRequest(`the request is not a ${schema.typeName}: ${(error as Error).message}`);
  }
}

/** The end of a caller's requests must leave the stream open for the last responses. */
export async function* requestsOf(schema: DescMessage, stream: Readable): AsyncGenerator<Message> {
  try {
    for await (const bytes of stream.iterator({ destroyOnReturn: false }))
      yield decodeRequest(schema, bytes as Buffer);
  } catch (error) {
    throw ConnectError.from(error, Code.Canceled);
  }
}

export async function firstOf(requests: AsyncIterator<Message>): Promise<Message> {
  const first = await requests.next();
  if (first.done) throw badRequest("the stream ended before its first request");
  return first.value;
}

export function takesStream({ methodKind }: DescMethod): boolean {
  return methodKind === "bidi_streaming" || methodKind === "client_streaming";
}
