import { isUtf8 } from "node:buffer";
import type { IncomingMessage } from "node:http";
import type { DescMethod } from "@bufbuild/protobuf";
import type { ConnectError } from "@connectrpc/connect";
import type { Intake } from "../intake.js";
import { MAX_REQUEST_BYTES } from "../route.js";
import { DEFAULT_NAMESPACE, NAMESPACE_HEADER } from "../validate.js";
import { badRequest, decodeRequest, tooLarge } from "./requests.js";
import { sendableError } from "./sendable-error.js";

const ENVELOPE_BYTES = 5;

/** Reads to the end even what it refuses, without keeping it: a client that is still sending would miss the answer. */
async function readWhole(
  request: IncomingMessage,
  prefixBytes: number,
  method: DescMethod,
  intake: Intake | undefined,
): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let messageBytes = -prefixBytes;
  let refusal: ConnectError | undefined;
  const end = intake?.receive(
    method,
    String(request.headers[NAMESPACE_HEADER] ?? DEFAULT_NAMESPACE),
    (error) => {
      refusal = error;
      chunks.length = 0;
    },
  );
  try {
    for await (const chunk of request as AsyncIterable<Buffer>) {
      messageBytes += chunk.length;
      if (messageBytes <= MAX_REQUEST_BYTES && !refusal) chunks.push(chunk);
    }
  } finally {
    end?.(request.complete);
  }
  if (messageBytes > MAX_REQUEST_BYTES) throw tooLarge(messageBytes);
  if (refusal) throw sendableError(refusal);
  return Buffer.concat(chunks);
}

/**
 * Reads a request's body and yields it whole, unless Connect would refuse it with a misleading code. What this
 * throws, Connect sends in the caller's protocol.
 */
export async function* checkedBody(
  request: IncomingMessage,
  method: DescMethod,
  intake: Intake | undefined,
): AsyncGenerator<Uint8Array> {
  const contentType = request.headers["content-type"] ?? "";
  const prefixBytes = /^application\/(connect\+|grpc-web)/i.test(contentType) ? ENVELOPE_BYTES : 0;
  const bytes = await readWhole(request, prefixBytes, method, intake);
  const messageBytes = bytes.length - prefixBytes;
  if (prefixBytes > 0 && (messageBytes < 0 || bytes[0] !== 0 || bytes.readUInt32BE(1) !== messageBytes)) {
    throw badRequest(
      "the body must be one uncompressed message, after a zero byte and its length in four bytes",
    );
  }
  const message = bytes.subarray(prefixBytes);
  if (!/^[^;]*json/i.test(contentType)) decodeRequest(method.input, message);
  else if (!isUtf8(message)) throw badRequest("the request is not valid UTF-8");
  yield bytes;
}
