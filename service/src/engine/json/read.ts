import type { JsonValue } from "@bufbuild/protobuf";
import { CEILINGS } from "../support/ceilings.js";
import { invalid } from "../support/errors.js";
import { compact, depthOf, describe, isObject } from "./text.js";

/** Checks and compacts a JSON object from a caller. `path` names it in the refusal. */
export function readObject(text: string, path: string): string {
  const json = readValue(text, path, "a JSON object");
  if (!isObject(json)) throw invalid(path, `must be a JSON object, but is ${describe(json)}`);
  return json;
}

/** The same for any JSON value. */
export function readValue(text: string, path: string, wanted = "a JSON value"): string {
  let json: string;
  try {
    json = compact(text);
  } catch (error) {
    // The parser quotes the text around the fault, cut anywhere.
    const fault = (error as Error).message.replace(/[\p{Control}\p{Surrogate}]/gu, "\ufffd");
    throw invalid(path, `must be ${wanted}, but is not JSON (${fault})`);
  }
  if (depthOf(json) > CEILINGS.jsonDepth) {
    throw invalid(path, `is nested more than ${String(CEILINGS.jsonDepth)} levels deep`);
  }
  return json;
}

/** The same for a google.protobuf.Struct, whose long numbers may have been rounded on the way here. */
export function readStruct(struct: JsonValue, path: string): string {
  const text = JSON.stringify(struct, (_key, value: unknown) => {
    if (typeof value === "number" && !(Math.abs(value) <= Number.MAX_SAFE_INTEGER)) {
      throw invalid(
        path,
        `a Struct cannot hold a number near ${String(value)} exactly; send it in a string, or as JSON text in input_json or data_json`,
      );
    }
    return value;
  });
  return readObject(text, path);
}
