import { type DescField, type DescMessage, type DescOneof, ScalarType } from "@bufbuild/protobuf";
import { StructSchema } from "@bufbuild/protobuf/wkt";
import { placeOf } from "../checks.js";
import { invalid } from "../errors.js";
import { stringifyJson } from "../json.js";

type Path = readonly (string | number)[];

/** What a decoded message has besides its fields. */
const OWN_KEYS = new Set(["$typeName", "$unknown"]);

/** Encoding refuses a bad number itself, but would make some text or flag out of anything. */
const SCALAR_TYPES: Partial<Record<ScalarType, string>> = {
  [ScalarType.STRING]: "string",
  [ScalarType.BOOL]: "boolean",
};

/**
 * Refuses whatever encoding would drop from a request, at any depth. Types do not catch every misspelt field, and a
 * misspelt filter must not mean "everything".
 */
export function checkRequest(schema: DescMessage, request: unknown, path: Path = []): void {
  for (const [key, value] of entriesOf(request, path)) {
    if (OWN_KEYS.has(key)) continue;
    const member = schema.members.find(({ localName }) => localName === key);
    if (!member) refuse(path, unknownField(schema, key));
    if (value === undefined || value === null) continue;
    if (member.kind === "oneof") checkOneof(member, value, [...path, key]);
    else checkField(member, value, [...path, key]);
  }
}

function unknownField({ fields, members }: DescMessage, key: string): string {
  const oneof = fields.find(({ localName }) => localName === key)?.oneof;
  const advice = oneof
    ? `write ${oneof.localName}: { case: "${key}", value }`
    : `it takes ${members.map(({ localName }) => localName).join(", ") || "none"}`;
  return `has no field "${key}"; ${advice}`;
}

function checkOneof({ fields }: DescOneof, given: unknown, path: Path): void {
  const { case: name, value, ...rest } = Object.fromEntries(entriesOf(given, path));
  const [stray] = Object.keys(rest);
  if (stray !== undefined) refuse(path, `has no field "${stray}"; it takes case, value`);
  if (name === undefined && value === undefined) return;
  const field = fields.find(({ localName }) => localName === name);
  if (!field) {
    refuse(
      path,
      `has no case ${JSON.stringify(name)}; it takes ${fields.map(({ localName }) => localName).join(", ")}`,
    );
  }
  checkValue(field, value, [...path, "value"]);
}

function checkField(field: DescField, value: unknown, path: Path): void {
  if (field.fieldKind === "map") {
    for (const [key, each] of entriesOf(value, path)) checkValue(field, each, [...path, key]);
  } else if (field.fieldKind === "list") {
    if (!Array.isArray(value)) refuse(path, "must be an array");
    value.forEach((each, index) => checkValue(field, each, [...path, index]));
  } else {
    checkValue(field, value, path);
  }
}

function checkValue({ message, scalar }: DescField, value: unknown, path: Path): void {
  // A Struct is written as the plain JSON that it stands for.
  if (message?.typeName === StructSchema.typeName)
    return void stringifyJson(value, placeOf("the request", path));
  if (message) return checkRequest(message, value, path);
  const type = scalar && SCALAR_TYPES[scalar];
  if (type && typeof value !== type) refuse(path, `must be a ${type}`);
}

/** A `Map` or a `Date` has no keys, and so would pass for an empty message. */
function entriesOf(value: unknown, path: Path): [string, unknown][] {
  if (Object.prototype.toString.call(value) !== "[object Object]") refuse(path, "must be a plain object");
  return Object.entries(value as object);
}

function refuse(path: Path, problem: string): never {
  throw invalid(`${placeOf("the request", path)} ${problem}`);
}
