import { inspect, types } from "node:util";

/** Bounds the work for a long chain. The service keeps only the start of a message anyway. */
const MAX_ERRORS = 32;

export function isError(value: unknown): value is Error {
  return value instanceof Error || types.isNativeError(value);
}

/** The errors that an `AggregateError` gathers, or the two of a `SuppressedError`. */
function membersOf(error: Error): unknown[] {
  const { errors, error: latest, suppressed } = error as Error & Record<string, unknown>;
  if (error.name === "SuppressedError") return [latest, suppressed];
  return Array.isArray(errors) ? errors : [];
}

function textOf(value: unknown): string {
  if (typeof value === "string") return value;
  const message = (value as { message?: unknown } | undefined)?.message;
  if (typeof message === "string" && (message || isError(value))) return message;
  // A cause is often a whole response, whose request may hold credentials further down.
  return inspect(value, { depth: 0, customInspect: false, breakLength: Infinity });
}

/** What went wrong, from the outside in: "outer: inner", or "outer: first; second" for several at once. */
export function messageOf(thrown: unknown): string {
  if (!isError(thrown)) return typeof thrown === "string" ? thrown : inspect(thrown);
  const seen = new Set<unknown>();
  const describe = (error: unknown, said: string): string => {
    if (seen.has(error) || seen.size === MAX_ERRORS) return "";
    seen.add(error);
    const text = textOf(error);
    const [members, causes] = isError(error) ? [membersOf(error), causesOf(error)] : [[], []];
    const inner = [members, causes].map((group) =>
      join([...new Set(group.slice(0, MAX_ERRORS).map((each) => describe(each, `${said} ${text}`)))], "; "),
    );
    // Many errors quote their cause already.
    const whole = join([quotes(said, text) ? "" : text, ...inner], ": ");
    return whole || (text === "" && isError(error) ? error.name : "");
  };
  return describe(thrown, "");
}

/** The error and all those that led to it. */
export function errorsBehind(thrown: unknown): Set<unknown> {
  const found = new Set([thrown]);
  for (const error of found)
    if (isError(error) && found.size < 1000)
      for (const inner of [...membersOf(error), ...causesOf(error)]) found.add(inner);
  return found;
}

/** The error's stack, and then that of each cause. */
export function stackOf(thrown: unknown): string {
  const chain = new Set<Error>();
  for (
    let error = thrown;
    isError(error) && !chain.has(error) && chain.size < MAX_ERRORS;
    error = error.cause
  )
    chain.add(error);
  return join(
    [...chain].map(({ stack }) => (typeof stack === "string" ? stack : "")),
    "\nCaused by: ",
  );
}

function causesOf({ cause }: Error): unknown[] {
  return cause === undefined || cause === null ? [] : [cause];
}

function quotes(said: string, text: string): boolean {
  return said.endsWith(` ${text}`) || said.includes(`: ${text}`);
}

function join(parts: string[], separator: string): string {
  return parts.filter(Boolean).join(separator);
}
