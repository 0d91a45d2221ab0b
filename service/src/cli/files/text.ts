import { readFileSync } from "node:fs";
import { UsageError } from "../exit.js";

/** The path "-" is standard input. */
export function readText(path: string): string {
  let bytes: Buffer;
  try {
    bytes = readFileSync(path === "-" ? 0 : path);
  } catch (cause) {
    throw new UsageError(`${path}: cannot be read (${(cause as Error).message})`, { cause });
  }
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch (cause) {
    throw new UsageError(`${path}: is not UTF-8 text; save it as UTF-8`, { cause });
  }
}

/** The value of a flag that takes JSON, or "@" and a path. The service checks the text. */
export function jsonArgument(given = "{}"): string {
  return given.startsWith("@") ? readText(given.slice(1)) : given;
}
