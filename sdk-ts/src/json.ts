import { compareNumber, isInteger, isLosslessNumber, LosslessNumber, parse, stringify } from "lossless-json";
import { invalid } from "./errors.js";

/** Without an exponent, 15 digits always survive a double. A match inside a string only costs time. */
const DOUBTFUL_NUMBER =
  /(?:^|[:,[\s])(-?(?=[\d.]{16}|[\d.]+[eE])\d+(?:\.\d+)?(?:[eE][+-]?\d+)?)(?=[,\]}\s]|$)/g;

/** Far above the service's limit, and far below the stack's. */
const MAX_DEPTH = 1000;

/** Like `JSON.parse`, but a number that a double would change becomes a bigint or a `LosslessNumber`. */
export function parseJson(text: string): unknown {
  DOUBTFUL_NUMBER.lastIndex = 0;
  for (let match = DOUBTFUL_NUMBER.exec(text); match; match = DOUBTFUL_NUMBER.exec(text)) {
    if (!fitsDouble(match[1] as string)) {
      return parse(text, null, { parseNumber, onDuplicateKey: ({ newValue }) => newValue });
    }
  }
  return JSON.parse(text);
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
  return inspection.hasExactNumbers ? (stringify(value) as string) : JSON.stringify(value);
}

class Inspection {
  hasExactNumbers = false;
  private readonly ancestors: object[] = [];
  private readonly path: (string | number)[] = [];

  constructor(private readonly what: string) {}

  visit(value: unknown): void {
    if (typeof value === "string" || typeof value === "boolean" || value === null) return;
    if (typeof value === "number") {
      if (!Number.isFinite(value)) this.refuse(String(value));
    } else if (typeof value === "bigint" || isLosslessNumber(value)) {
      this.hasExactNumbers = true;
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
    if (typeof value.toJSON === "function") {
      const replacement: unknown = value.toJSON();
      if (replacement === null && tag === "[object Date]") this.refuse("an invalid Date");
      this.visit(replacement);
    } else if (tag === "[object Object]") {
      for (const key of Object.keys(value)) {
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

  private refuse(found: string): never {
    const place = this.path.map((key) => `[${JSON.stringify(key)}]`).join("");
    throw invalid(`${this.what}${place} is ${found}, which JSON cannot hold`);
  }
}
