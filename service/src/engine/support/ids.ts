import { hash } from "node:crypto";

// A run's id is its address followed by a nonce. The address is unique among stored runs, which is what
// makes dispatch idempotent. The nonce tells apart two runs that held one key at different times.
export const ADDRESS_LENGTH = 32;
export const RUN_ID_LENGTH = 40;
const MAX_KEY_BYTES = 1024;

const RUN_ID = new RegExp(`^[0-9a-f]{${String(RUN_ID_LENGTH)}}$`);

export function sha256(text: string): string {
  return hash("sha256", text, "hex");
}

export function isRunId(text: string): boolean {
  return RUN_ID.test(text);
}

export function addressOf(runId: string): string {
  return runId.slice(0, ADDRESS_LENGTH);
}

/** A namespace never contains a colon. */
export function keyAddress(namespace: string, idempotencyKey: string): string {
  return addressOf(sha256(`key:${namespace}:${idempotencyKey}`));
}

/** An idempotency key, once trimmed. */
export function isKey(text: string): boolean {
  return text.length > 0 && Buffer.byteLength(text) <= MAX_KEY_BYTES;
}

/** Derived, so that a start that is carried out twice creates the same runs. A key gives its own address. */
export function childId(parentId: string, visit: number, index: number, address = ""): string {
  return (address + sha256(`child:${parentId}:${String(visit)}:${String(index)}`)).slice(0, RUN_ID_LENGTH);
}
