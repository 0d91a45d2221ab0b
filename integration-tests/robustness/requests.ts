import { createHash } from "node:crypto";
import {
  type DescField,
  type DescMessage,
  fromJson,
  type JsonObject,
  type JsonValue,
  ScalarType,
  toBinary,
} from "@bufbuild/protobuf";
import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { range } from "../support/definitions.js";
import { MIB } from "./helpers.js";

const nested = (depth: number) => `${'{"a":'.repeat(depth)}1${"}".repeat(depth)}`;

const STRINGS = [
  "",
  " ",
  "\0",
  "__proto__",
  "constructor",
  "$set",
  "a.b",
  "_next_step",
  "\ud800",
  "😀",
  "0".repeat(64),
].concat([256, 257, 1024, 1025, 100_000].map((length) => "x".repeat(length)));
const OBJECTS = ["{}", '{"items":[1,{"a":2}],"a":1,"ids":[]}', '{"items":[[]],"a":{"b":null}}'];
const ODD_OBJECTS = [
  ...['{"__proto__":{"a":1},"":0,"$set":1,"a.b":2}', '{"a":1e999,"items":123456789012345678901234567890}'],
  ...[
    '{"_next_step":7}',
    '{"_next_step":"__proto__"}',
    '{"a":"\\ud800\\u0000"}',
    '{"a":1,"a":2}',
    "[]",
    "{",
    "null",
  ],
  ...[99, 100, 101, 400].map(nested),
];
const INTEGERS = [0, -1, 1000, 10_000, 100_000, 2 ** 31 - 1, -(2 ** 31)];
const LONGS = ["0", "-1", "1000000000000", "9007199254740991", "9223372036854775807", "-9223372036854775808"];
const DOUBLES = [0, -1, 0.0001, 1e6, 1e308, "NaN", "Infinity"];
const DURATIONS = ["0s", "-1s", "0.000000001s", "0.001s", "31536000s", "3153600000s", "315576000000s"];
const WRONG: JsonValue[] = [null, true, 1.5, "text", [], [null], [[]], {}, { unknown: 1 }];
const CONDITIONS = [
  "true",
  "state.a == 1",
  "state.missing.x",
  "1 / 0 > 1",
  "(".repeat(500) + "true" + ")".repeat(500),
];

/** What a field has to hold for a request to get past validation, by its name. */
const PLAUSIBLE: [RegExp, string[]][] = [
  [/_json$/, OBJECTS],
  [/^(items|state|input)_key$/, ["items", "ids"]],
  [/^(when|while|until)$/, CONDITIONS],
  [/^(next_steps?|default_step|from_step|on_timeout|on_reject)$/, ["a"]],
  [/^(page_token|after_position|cursor|step|value|version)$/, [""]],
  [/^(handler|name|names)$/, ["a"]],
  [/^queue$/, ["default"]],
];
/** Fields without which nearly every request would be refused. */
const NEEDED =
  /^(name|names|handler|handlers|steps|definition(_hash)?|items_key|task|tasks|duration|cases|next_step|from_step|max_iterations|kind|answer|tokens?|results|calls|limit|scope|id|roles|namespaces|signal_id|hello|call|key|artifact|last|rights)$/;

/** Makes requests for any message from its descriptor. The same seed makes the same choices. */
export class Requests {
  /** Values that exist in the service, by the name of the field that takes them. */
  readonly real = new Map<string, string[]>();
  private draws = 0;
  private oddness = 0;

  constructor(private readonly seed: string) {}

  below(bound: number) {
    return createHash("sha256").update(`${this.seed}/${this.draws++}`).digest().readUInt32BE() % bound;
  }

  pick<T>(choices: readonly T[]) {
    return choices[this.below(choices.length)]!;
  }

  /** Every value has its field's type. This many in a hundred are extreme. */
  wellFormed(schema: DescMessage, oddness: number) {
    this.oddness = oddness;
    return this.message(schema, 0);
  }

  encode(schema: DescMessage, json: JsonObject, binary: boolean) {
    if (!binary) return Buffer.from(JSON.stringify(json));
    return Buffer.from(
      toBinary(schema, fromJson(schema, JSON.parse(wellFormedText(json)), { recursionLimit: 5000 })),
    );
  }

  malformed(schema: DescMessage, binary: boolean) {
    const json = this.wellFormed(schema, 10);
    const field = schema.fields.length > 0 ? this.pick(schema.fields) : { jsonName: "a", number: 1 };
    if (!binary && this.below(2))
      return this.encode(schema, { ...json, [field.jsonName]: this.pick(WRONG) }, false);
    const bytes = this.encode(schema, json, binary);
    if (this.below(3) === 0) return bytes.subarray(0, this.below(bytes.length + 1));
    if (this.below(3) === 0) return Buffer.concat([bytes, Buffer.from(range(8).map(() => this.below(256)))]);
    for (let flips = 1 + this.below(3); flips > 0; flips--)
      bytes[this.below(bytes.length + 1)] = this.below(256);
    return bytes;
  }

  /** A request above the limit, one with a huge string in a field, and one nested 20,000 deep in each field. */
  monstrous(schema: DescMessage, binary: boolean) {
    const texts = schema.fields.filter(
      ({ scalar, fieldKind }) => fieldKind === "scalar" && scalar === ScalarType.STRING,
    );
    const huge = texts.length > 0 ? [this.pick(texts)] : [];
    const withText = (field: DescField, text: string) => {
      const json = this.wellFormed(schema, 0);
      for (const other of field.oneof?.fields ?? []) Reflect.deleteProperty(json, other.jsonName);
      return this.encode(schema, { ...json, [field.jsonName]: text }, binary);
    };
    return [
      Buffer.alloc(8 * MIB + 1, " "),
      ...huge.map((field) => withText(field, `{"a":"${"x".repeat(5 * MIB)}"}`)),
      ...texts.filter(({ name }) => name.endsWith("_json")).map((field) => withText(field, nested(20_000))),
      ...schema.fields
        .filter(({ message }) => message)
        .map((field) =>
          binary ? deepBinary(field) : Buffer.from(`{"${field.jsonName}":${nested(20_000)}}`),
        ),
    ];
  }

  private odd() {
    return this.below(100) < this.oddness;
  }

  private message(schema: DescMessage, depth: number): JsonObject {
    const json: JsonObject = {};
    for (const member of schema.members) {
      const field = member.kind === "oneof" ? this.pick(member.fields) : member;
      const needed = member.kind === "oneof" || NEEDED.test(field.name);
      if (depth > 8 || (needed ? this.odd() && this.odd() : this.below(100) >= 5 + this.oddness)) continue;
      const count = 1 + this.below(2);
      if (field.fieldKind === "list") json[field.jsonName] = range(count).map(() => this.value(field, depth));
      else if (field.fieldKind !== "map") json[field.jsonName] = this.value(field, depth);
      else json[field.jsonName] = Object.fromEntries(range(count).map(() => [this.text(""), this.text("")]));
    }
    return json;
  }

  private value(field: DescField, depth: number): JsonValue {
    const odd = this.odd();
    switch (field.message?.typeName) {
      case undefined:
        break;
      case "google.protobuf.Duration":
        return odd ? this.pick(DURATIONS) : field.name === "wait" ? "0.01s" : "60s";
      case "google.protobuf.Timestamp":
        return this.pick(["0001-01-01T00:00:00Z", "2030-01-01T00:00:00Z", "9999-12-31T23:59:59Z"]);
      case "google.protobuf.Struct":
        return JSON.parse(this.pick(odd ? [ODD_OBJECTS[0]!, '{"a":1e300}', nested(101)] : OBJECTS));
      case "weir.v1.WorkflowRef":
        // One that starts no runs, so that no definition multiplies without end.
        return { name: odd ? this.pick(STRINGS.slice(0, 3)) : "registered" };
      default:
        return this.message(field.message!, depth + 1);
    }
    if (field.enum) return odd ? this.pick([0, -1, 99]) : this.pick(field.enum.values.slice(1)).number;
    switch (field.scalar) {
      case ScalarType.STRING:
        return this.text(field.name);
      case ScalarType.BYTES:
        return Buffer.from(this.text(field.name)).toString("base64");
      case ScalarType.BOOL:
        return this.below(2) === 0;
      case ScalarType.DOUBLE:
        return odd ? this.pick(DOUBLES) : 1000;
      case ScalarType.INT64:
        return odd ? this.pick(LONGS) : "1";
      default:
        return odd ? this.pick(INTEGERS) : 1 + this.below(3);
    }
  }

  private text(name: string) {
    const real = this.real.get(name.replace(/s$/, ""));
    if (this.odd()) {
      // A token or an id that is nearly right gets further than noise does.
      if (real && this.below(2))
        return this.pick(real).replace(/\d+$/, this.pick(["0", "99999", "9".repeat(15)]));
      return this.pick(name.endsWith("_json") ? ODD_OBJECTS : STRINGS);
    }
    return this.pick(real ?? PLAUSIBLE.find(([pattern]) => pattern.test(name))?.[1] ?? ["a", "b"]);
  }
}

/** Protobuf strings hold no lone surrogates. */
function wellFormedText(json: JsonObject) {
  return JSON.stringify(json).replaceAll(/(?<!\\)\\ud800/g, "\\ufffd");
}

/** The field, and within it whichever fields lead back round, 3,000 messages deep. */
function deepBinary(first: DescField) {
  const writer = new BinaryWriter();
  const leadsOn = ({ message }: DescField) =>
    /\.(Workflow|Step|StartWorkflows|Struct|Value|ListValue|DispatchRequest)$/.test(message?.typeName ?? "");
  let depth = 0;
  for (
    let field: DescField | undefined = first;
    field && depth < 3000;
    field = field.message?.fields.find(leadsOn)
  ) {
    writer.tag(field.number, WireType.LengthDelimited).fork();
    depth++;
    if (field.fieldKind !== "map") continue;
    writer.tag(2, WireType.LengthDelimited).fork();
    depth++;
  }
  while (depth-- > 0) writer.join();
  return Buffer.from(writer.finish());
}
