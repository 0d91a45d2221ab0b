import { MongoError, MongoServerError, MongoWriteConcernError } from "mongodb";
import { clip } from "../../engine/support/errors.js";
import { StoreError, StoreRefusal } from "../store.js";

const MESSAGE_LENGTH = 500;

/**
 * The codes with which MongoDB turns a call down before it has any effect, each with words that are fit for any
 * caller. Other codes prove nothing, even for a single document: a mongos reports a shard that went silent that way.
 */
const REFUSALS: ReadonlyMap<unknown, string> = new Map([
  [13, "Weir's user is not authorized"],
  [18, "Weir's user cannot log in"],
  [20, "the operation is not allowed, as on a read-only server"],
  [121, "a document fails the collection's validator"],
  [166, "a collection has been replaced by a view"],
  [371, "writes are blocked, as when a disk is nearly full"],
  [8000, "Atlas does not allow it, as when a quota is used up"],
  [12501, "a quota is used up"],
  [14031, "the disk is full"],
]);

/** MongoDB's message, without the body of any command that it quotes, which would hold users' data. */
export function messageOf(error: unknown): string {
  const message = error instanceof Error ? error.message : String(error);
  return clip(message.replace(/(execute command \{ \w+: [^,]*),.*/s, "$1, … }"), MESSAGE_LENGTH);
}

export function storeErrorOf(code: unknown, message: string, cause?: MongoError): StoreError {
  const reason = REFUSALS.get(code);
  return reason
    ? new StoreRefusal(messageOf(message), reason)
    : new StoreError(messageOf(message), { cause });
}

export function asStoreError(error: unknown): never {
  if (!(error instanceof MongoError)) throw error;
  // A failed write concern is reported after the write, whatever its code.
  const code = error instanceof MongoWriteConcernError ? undefined : error.code;
  throw storeErrorOf(code, error.message, error);
}

/** Whether MongoDB itself answered with one of these errors. */
export function hasCode(error: unknown, ...codeNames: string[]): boolean {
  const original = error instanceof StoreError ? error.cause : error;
  return original instanceof MongoServerError && codeNames.includes(original.codeName ?? "");
}
