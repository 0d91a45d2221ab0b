import { compareNumber, isInteger, isLosslessNumber, LosslessNumber, parse, stringify } from "lossless-json";
import { placeOf } from "./checks.js";
import { invalid } from "./errors.js";

// The library ships minified, and schemas name a value's class in their errors.
Object.defineProperty(LosslessNumber, "name", { value: "LosslessNumber" });

/** Without an exponent, this many digits always survive a double. */
const SAFE_DIGITS = 15;

const [QUOTE, BACKSLASH, ZERO, NINE] = [0x22, 0x5c, 0x30, 0x39];
const NUMBER_SIGNS = Array.from(".+-eE", (sign) => sign.charCodeAt(0));

/** Far above the service's limit, and far below the stack's. */
const MAX_DEPTH = 1000;

/** Like `JSON.parse`, but a number that a double would change becomes a bigint or a `LosslessNumber`. */
export function parseJson(text: string): unknown {
  if (!hasInexactNumber(text)) return JSON.parse(text);
  return parse(text, null, { parseNumber, onDuplicateKey: ({ newValue }) => newValue });
}

/** Long strings are most of a large state, and this jumps over them. */
function hasInexactNumber(text: string): boolean {
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code === QUOTE) at = closingQuote(text, at);
    else if (isDigit(code)) {
      const from = at;
      let hasExponent = false;
      for (
        let next = text.charCodeAt(at + 1);
        isDigit(next) || NUMBER_SIGNS.includes(next);
        next = text.charCodeAt(++at + 1)
      )
        hasExponent ||= next > NINE;
      if ((hasExponent || at - from >= SAFE_DIGITS) && !fitsDouble(text.slice(from, at + 1))) return true;
    }
  }
  return false;
}

function isDigit(code: number): boolean {
  return code >= ZERO && code <= NINE;
}

function closingQuote(text: string, opening: number): number {
  for (let at = text.indexOf('"', opening + 1); at !== -1; at = text.indexOf('"', at + 1)) {
    let backslashes = 0;
    while (text.charCodeAt(at - 1 - backslashes) === BACKSLASH) backslashes++;
    if (backslashes % 2 === 0) return at;
  }
  return text.length;
}

function fitsDouble(digits: string): boolean {
  const value = Number(digits);
  if (isInteger(digits)) return Number.isSafeInteger(value);
  return Number.isFinite(value) && compareNumber(digits, String(value)) === 0;
}

function parseNumber(digits: string): number | bigint | LosslessNumber {
  if (fitsDouble(digits)) return Number(digits);
  return isInteger(digits) ? BigInt(digits) : new LosslessNumber(digits);
}

/** Like `JSON.stringify`, but writes exact numbers, and refuses what that would drop or turn into null. */
export function stringifyJson(value: unknown, what = "the value"): string {
  const inspection = new Inspection(what);
  inspection.visit(value);
  return inspection.needsLosslessWriter ? (stringify(value) as string) : JSON.stringify(value);
}

class Inspection {
  needsLosslessWriter = false;
  private readonly ancestors: object[] = [];
  private readonly path: (string | number)[] = [];

  constructor(private readonly what: string) {}

  visit(value: unknown): void {
    if (typeof value === "string" || typeof value === "boolean" || value === null) return;
    if (typeof value === "number") {
      if (!Number.isFinite(value)) this.refuse(String(value));
    } else if (typeof value === "bigint" || isLosslessNumber(value)) {
      this.needsLosslessWriter = true;
    } else if (typeof value === "object") {
      if (this.ancestors.includes(value)) this.refuse("a circular reference");
      if (this.ancestors.push(value) > MAX_DEPTH) throw invalid(`${this.what} is nested too deeply`);
      this.visitMembers(value as Record<string, unknown>);
      this.ancestors.pop();
    } else {
      this.refuse(value === undefined ? "undefined" : `a ${typeof value}`);
    }
  }

  private visitMembers(value: Record<string, unknown>): void {
    if (Array.isArray(value)) {
      for (let index = 0; index < value.length; index++) this.visitAt(index, value[index]);
      return;
    }
    // The tag, unlike the prototype, is the same for objects from another realm.
    const tag = Object.prototype.toString.call(value);
    // Before `toJSON`, with which a Buffer turns itself into a list of numbers that never becomes one again.
    if (ArrayBuffer.isView(value) || tag.endsWith("ArrayBuffer]")) {
      this.refuse(`an instance of ${value.constructor.name}`, "; encode the bytes as text, such as base64");
    }
    if (typeof value.toJSON === "function") {
      const replacement: unknown = value.toJSON();
      if (replacement === null && tag === "[object Date]") this.refuse("an invalid Date");
      // `JSON.stringify` asks only once, and would write a Date that it is given here as {}.
      if (typeof (replacement as typeof value | undefined)?.toJSON === "function") {
        this.needsLosslessWriter = true;
      }
      this.visit(replacement);
    } else if (tag === "[object Object]") {
      const keys = Object.keys(value);
      if (hidesContents(value, keys.length)) this.refuse(`an instance of ${value.constructor?.name}`);
      for (const key of keys) {
        if (value[key] !== undefined) this.visitAt(key, value[key]);
      }
    } else {
      this.refuse(`an instance of ${tag.slice("[object ".length, -1)}`);
    }
  }

  private visitAt(key: string | number, value: unknown): void {
    this.path.push(key);
    this.visit(value);
    this.path.pop();
  }

  private refuse(found: string, advice = ""): never {
    throw invalid(`${placeOf(this.what, this.path)} is ${found}, which JSON cannot hold${advice}`);
  }
}

/** Whether `Object.keys` misses what the object holds, as with a stream, or a class whose fields are all private. */
function hidesContents(value: object, keyCount: number): boolean {
  if (keyCount > 0) return Symbol.asyncIterator in value && "pipe" in value;
  if (Symbol.iterator in value || Symbol.asyncIterator in value) return true;
  for (let each = parentOf(value); each && parentOf(each); each = parentOf(each)) {
    if (Object.values(Object.getOwnPropertyDescriptors(each)).some((property) => "get" in property))
      return true;
  }
  return false;
}

function parentOf(value: object): object | null {
  return Object.getPrototypeOf(value) as object | null;
}
