import { takeBounded } from "../../runtime/batcher.js";

/** Well within the 4 MiB that a gRPC client reads by default. One item alone may be larger, but fits too. */
export const MESSAGE_BYTES = 1024 * 1024;

/** Removes and returns as many items as belong in one message of a stream. */
export function takeMessage<T>(items: T[], bytesOf: (item: T) => number): T[] {
  return takeBounded(items, 1000, MESSAGE_BYTES, bytesOf);
}

/** No less than the bytes of a message on the wire, and far cheaper than encoding it. */
export function weigh(value: unknown): number {
  if (typeof value === "string")
    return value.length < 1000 ? 3 * value.length + 4 : Buffer.byteLength(value) + 8;
  if (typeof value !== "object" || value === null) return 12;
  let bytes = 8;
  for (const key in value)
    bytes += weigh(key.length > 20 ? key : "") + weigh((value as Record<string, unknown>)[key]);
  return bytes;
}
