import { invalid } from "./errors.js";

/** The longest delay that `setTimeout` honours. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

const TEXT_OPTIONS = new Set([
  "idempotencyKey",
  "signalId",
  "retryId",
  "answerId",
  "step",
  "workflowName",
  "startedByRunId",
]);

/** Types do not catch every misspelt option, and a misspelt limit must not mean "no limit". */
export function checkKeys<T extends object>(what: string, options: T, known: readonly (keyof T)[]): void {
  if (typeof options !== "object" || options === null)
    throw invalid(`${what} takes an object of options, with any of ${known.join(", ")}`);
  for (const key of Object.keys(options)) {
    if (!known.includes(key as keyof T)) {
      throw invalid(`${what} has no option "${key}"; it takes ${known.join(", ")}`);
    }
    const value = (options as Record<string, string | undefined>)[key];
    if (TEXT_OPTIONS.has(key)) checkText(key, value);
    if (key === "labels")
      for (const label of Object.values(value ?? {})) checkText("a label", label as string);
  }
}

export function checkInteger(what: string, value: number, min: number, max: number): number {
  if (!Number.isInteger(value) || value < min || value > max) {
    throw invalid(`${what} must be a whole number from ${min} to ${max}, not ${String(value)}`);
  }
  return value;
}

export function checkName(what: string, name: string): string {
  if (typeof name !== "string" || name === "" || Buffer.byteLength(name) > 256) {
    throw invalid(`${what} must be a string of 1 to 256 bytes`);
  }
  return name;
}

/** Encoding would turn anything else into text, and every object into the same text. */
export function checkText<Text extends string | undefined>(what: string, text: Text): Text {
  if (text !== undefined && typeof text !== "string") throw invalid(`${what} must be a string`);
  return text;
}

export const MAX_COST_UNITS = 1e12;

export function checkCost(what: string, costUnits: number): bigint {
  return BigInt(checkInteger(what, costUnits, 0, MAX_COST_UNITS));
}

/** Names a place within a value, such as `input["lines"][0]`. */
export function placeOf(root: string, path: readonly PropertyKey[]): string {
  return (
    root + path.map((key) => `[${typeof key === "string" ? JSON.stringify(key) : String(key)}]`).join("")
  );
}

/** Converts a value that was set, and leaves one that was not. */
export function ifSet<T, U>(value: T | undefined, convert: (value: T) => U): U | undefined {
  return value === undefined ? undefined : convert(value);
}
