import { isUtf8 } from "node:buffer";
import type { DescMessage } from "@bufbuild/protobuf";
import { MAX_REQUEST_BYTES } from "../route.js";
import { badRequest, decodeRequest, tooLarge } from "./requests.js";

const ENVELOPE_BYTES = 5;

/**
 * Reads a request's body and yields it whole, unless Connect would refuse it with a misleading code. What this
 * throws, Connect sends in the caller's protocol.
 */
export async function* checkedBody(
  body: AsyncIterable<Buffer>,
  contentType: string,
  schema: DescMessage,
): AsyncGenerator<Uint8Array> {
  const prefixBytes = /^application\/(connect\+|grpc-web)/i.test(contentType) ? ENVELOPE_BYTES : 0;
  const chunks: Buffer[] = [];
  let messageBytes = -prefixBytes;
  // Read to the end even past the limit: a client that is still sending would miss the answer.
  for await (const chunk of body) {
    messageBytes += chunk.length;
    if (messageBytes <= MAX_REQUEST_BYTES) chunks.push(chunk);
  }
  if (messageBytes > MAX_REQUEST_BYTES) throw tooLarge(messageBytes);

  const bytes = Buffer.concat(chunks);
  if (prefixBytes > 0 && (messageBytes < 0 || bytes[0] !== 0 || bytes.readUInt32BE(1) !== messageBytes)) {
    throw badRequest(
      "the body must be one uncompressed message, after a zero byte and its length in four bytes",
    );
  }
  const message = bytes.subarray(prefixBytes);
  if (!/^[^;]*json/i.test(contentType)) decodeRequest(schema, message);
  else if (!isUtf8(message)) throw badRequest("the request is not valid UTF-8");
  yield bytes;
}
