import {
  type DescEnum,
  type DescEnumValue,
  type DescField,
  type DescMessage,
  fromJson,
  type JsonObject,
  type JsonValue,
  type MessageShape,
  ScalarType,
} from "@bufbuild/protobuf";
import { quote } from "../../engine/support/errors.js";
import { UsageError } from "../exit.js";

/** Text that was pasted from a page may have spaces that look plain, and that YAML takes for letters. */
export const SPECIAL_SPACE = /[^\S \t]/;
export const SPECIAL_SPACE_PROBLEM = "holds a no-break or other special space; type plain spaces";

const SECOND_NS = 1_000_000_000n;
const LONGEST_NS = 315_576_000_000n * SECOND_NS;
const UNITS: [RegExp, bigint][] = [
  [/^(ms|milliseconds?)$/, SECOND_NS / 1000n],
  [/^(s|secs?|seconds?)$/, SECOND_NS],
  [/^(m|mins?|minutes?)$/, 60n * SECOND_NS],
  [/^(h|hrs?|hours?)$/, 3600n * SECOND_NS],
  [/^(d|days?)$/, 86_400n * SECOND_NS],
  [/^(w|weeks?)$/, 604_800n * SECOND_NS],
];

function expected(what: string, text: string): UsageError {
  return new UsageError(`must be ${what}, not ${quote(text)}`);
}

/** Puts the place in front of a mistake that `read` finds. */
export function at<T>(place: string, read: () => T): T {
  try {
    return read();
  } catch (cause) {
    throw cause instanceof UsageError ? new UsageError(`${place}: ${cause.message}`, { cause }) : cause;
  }
}

/** Returns the duration as proto JSON spells it. */
export function readDuration(text: string): string {
  if (text === "0") return "0s";
  const mistake = expected("a duration with a unit, such as 500ms, 30s, 5m, 1h30m or 7d", text);
  let [totalNs, length] = [0n, 0];
  for (const [part, whole, fraction = "", unit = ""] of text.matchAll(/(\d+)(?:\.(\d+))?\s*([a-z]+)\s*/gy)) {
    const unitNs = UNITS.find(([names]) => names.test(unit))?.[1];
    if (!unitNs) throw mistake;
    totalNs += (BigInt(`${whole}${fraction}`) * unitNs) / 10n ** BigInt(fraction.length);
    length += part.length;
  }
  if (length === 0 || length < text.length) throw mistake;
  if (totalNs > LONGEST_NS) throw expected("shorter than 10,000 years", text);
  return `${totalNs / SECOND_NS}.${String(totalNs % SECOND_NS).padStart(9, "0")}s`;
}

export function readEnum({ values }: DescEnum, text: string): DescEnumValue {
  const wanted = text.toUpperCase().replaceAll("-", "_");
  const value = values.find(({ name, localName }) => wanted === name || wanted === localName);
  if (value) return value;
  const choices = values.filter(({ number }) => number > 0).map(({ localName }) => localName.toLowerCase());
  throw expected(`one of ${choices.join(", ")}`, text);
}

/** "1.000" and "1,000" are refused, since they mean different numbers in different countries. */
function readInteger(text: string, bits: number): string {
  if (!/^[+-]?\d+(_\d+)*$/.test(text)) throw expected("a whole number in plain digits", text);
  const value = BigInt(text.replaceAll("_", ""));
  if (BigInt.asIntN(bits, value) !== value) throw expected(`a number that fits in ${bits} bits`, text);
  return String(value);
}

/** Reads one value of a field as the field's type asks, and returns it as proto JSON. */
export function readValue(field: DescField, given: string): JsonValue {
  if (field.scalar === ScalarType.STRING) return given;
  const text = given.trim();
  if (field.enum) return readEnum(field.enum, text).name;
  if (field.message?.typeName === "google.protobuf.Duration") return readDuration(text);
  switch (field.scalar) {
    case ScalarType.INT32:
      return readInteger(text, 32);
    case ScalarType.INT64:
      return readInteger(text, 64);
    case ScalarType.DOUBLE:
      if (!/^\d*\.?\d+$/.test(text)) throw expected("a number, such as 2.5", text);
      return Number(text);
    case ScalarType.BOOL:
      if (!/^(true|yes|on|false|no|off)$/i.test(text)) throw expected("true or false", text);
      return /^(true|yes|on)$/i.test(text);
    default:
      throw new UsageError("cannot be given as a single value");
  }
}

export function findField({ fields }: DescMessage, given: string): DescField {
  const field = fields.find(
    ({ name, jsonName }) => given.replaceAll("-", "_") === name || given === jsonName,
  );
  if (field) return field;
  if (SPECIAL_SPACE.test(given)) throw new UsageError(SPECIAL_SPACE_PROBLEM);
  throw new UsageError(`is not a field here; the fields are ${fields.map(({ name }) => name).join(", ")}`);
}

export function splitPair(pair: string): [string, string] {
  const index = pair.indexOf("=");
  if (index < 1) throw new UsageError(`${quote(pair)} must be name=value`);
  return [pair.slice(0, index), pair.slice(index + 1)];
}

/** Makes a message of arguments such as "max_cost_units=500". */
export function fromPairs<Schema extends DescMessage>(schema: Schema, pairs: string[]): MessageShape<Schema> {
  const json: JsonObject = {};
  for (const [name, text] of pairs.map(splitPair)) {
    const field = at(name, () => findField(schema, name));
    json[field.name] = at(name, () => readValue(field, text));
  }
  return fromJson(schema, json);
}
