import type { DescMessage, JsonObject, Message } from "@bufbuild/protobuf";
import { pathToString, reflect, type ReflectMessage } from "@bufbuild/protobuf/reflect";
import type { Duration } from "@bufbuild/protobuf/wkt";
import { createValidator } from "@bufbuild/protovalidate";
import { readObject, readStruct } from "../engine/json/read.js";
import { CEILINGS } from "../engine/support/ceilings.js";
import { millisOf } from "../engine/support/duration.js";
import { invalid, quote } from "../engine/support/errors.js";
import { byId, byKey, type RunRef } from "../runtime/replica.js";
import type { Call } from "./route.js";

export const NAMESPACE_HEADER = "weir-namespace";
export const DEFAULT_NAMESPACE = "default";
const NAMESPACE = /^[A-Za-z0-9][\w.-]{0,62}$/;
/** A call that asks to be held for longer is answered then, as the contract allows. */
const LONGEST_WAIT_MS = 3_600_000;

const validator = createValidator({ failFast: true });

/** Applies the field rules that the contract declares. `prefix` is the message's own path, if it has one. */
export function validate(schema: DescMessage, message: Message, prefix = ""): void {
  const result = validator.validate(schema, message);
  if (result.kind === "error") throw invalid(prefix || "request", result.error.message);
  const [violation] = result.violations ?? [];
  if (!violation) return;
  const path = [prefix, pathToString(violation.field).slice(0, 500)].filter(Boolean).join(".");
  throw invalid(path, violation.message);
}

/** A field that this release does not know may be a limit, and must not be dropped in silence. */
export function refuseUnknownFields(schema: DescMessage, message: Message, path: string): void {
  const visit = (reflected: ReflectMessage, at: string): void => {
    const [unknown] = reflected.getUnknown() ?? [];
    if (unknown) throw invalid(at, `has the unknown field number ${String(unknown.no)}`);
    for (const field of reflected.fields) {
      if (!field.message || field.message.typeName === "google.protobuf.Struct" || !reflected.isSet(field))
        continue;
      if (field.fieldKind === "message") visit(reflected.get(field), `${at}.${field.name}`);
      if (field.fieldKind !== "list") continue;
      for (const [index, item] of reflected.get(field).entries()) {
        visit(item as ReflectMessage, `${at}.${field.name}[${String(index)}]`);
      }
    }
  };
  visit(reflect(schema, message), path);
}

export function namespaceOf(call: Call): string {
  const namespace = call.header(NAMESPACE_HEADER) ?? DEFAULT_NAMESPACE;
  if (NAMESPACE.test(namespace)) return namespace;
  const rule = 'up to 63 letters, digits, ".", "_" and "-", beginning with a letter or digit';
  throw invalid(NAMESPACE_HEADER, `${quote(namespace)} must be ${rule}`);
}

export function readKey(given: string): string {
  const key = given.trim();
  if (!key) throw invalid("idempotency_key", "must not be blank");
  return key;
}

export function readRef(
  namespace: string,
  run: { case?: "runId" | "idempotencyKey" | undefined; value?: string },
): RunRef {
  return run.case === "runId" ? byId(namespace, run.value ?? "") : byKey(namespace, readKey(run.value ?? ""));
}

export function readDurationMs(
  duration: Duration | undefined,
  path: string,
  longestMs = LONGEST_WAIT_MS,
): number {
  if (!duration) return 0;
  if (duration.seconds < 0n || duration.nanos < 0) throw invalid(path, "must not be negative");
  return Math.min(millisOf(duration), longestMs);
}

/** Reads a oneof of JSON text and a Struct, whose fields are `<name>_json` and `<name>`. */
export function readJson(given: string | JsonObject | undefined, name: string): string {
  if (given === undefined) return "{}";
  return typeof given === "string" ? readObject(given, `${name}_json`) : readStruct(given, name);
}

/** The data of a signal or of a gate's answer. */
export function readData(given: string | JsonObject | undefined, name = "data"): string {
  const data = readJson(given, name);
  const bytes = Buffer.byteLength(data);
  if (bytes <= CEILINGS.stateBytes) return data;
  throw invalid(
    `${name}_json`,
    `has ${String(bytes)} bytes, but no state holds more than ${String(CEILINGS.stateBytes)}`,
  );
}
