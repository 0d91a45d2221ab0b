import { create, type DescMessage, type MessageInitShape, toBinary } from "@bufbuild/protobuf";
import { invalid } from "../errors.js";

/** The most that the service reads in one request. */
export const MAX_REQUEST_BYTES = 8 * 1024 * 1024;

/** The most calls, results or tokens that the service takes in one request. */
export const MAX_BATCH_SIZE = 1000;

export const MAX_BATCH_BYTES = 4 * 1024 * 1024;

/** Refuses an oversized request here, since gRPC would refuse it with a code that invites retries. */
export function encode<Schema extends DescMessage>(
  schema: Schema,
  init: MessageInitShape<Schema>,
): Uint8Array {
  let bytes: Uint8Array;
  try {
    bytes = toBinary(schema, create(schema, init));
  } catch (error) {
    throw invalid((error as Error).message);
  }
  if (bytes.length > MAX_REQUEST_BYTES) {
    throw invalid(
      `the request takes ${bytes.length} bytes, and the service reads ${MAX_REQUEST_BYTES} at most`,
    );
  }
  return bytes;
}

/** Splits items into the fewest ordered groups that each fit a request. A large item goes alone. */
export function inBatches<T>(
  items: readonly T[],
  bytesOf: (item: T) => number,
  size = MAX_BATCH_SIZE,
): T[][] {
  const batches: T[][] = [];
  let batch: T[] | undefined;
  let batchBytes = 0;
  for (const item of items) {
    const bytes = bytesOf(item);
    if (!batch || batch.length === size || batchBytes + bytes > MAX_BATCH_BYTES) {
      batches.push((batch = []));
      batchBytes = 0;
    }
    batch.push(item);
    batchBytes += bytes;
  }
  return batches;
}
