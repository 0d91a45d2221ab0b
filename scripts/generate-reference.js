// Writes the API reference and the JSON Schema of definition files, under the folder given or the repository.
const { execFileSync } = require("node:child_process");
const { mkdirSync, writeFileSync } = require("node:fs");
const { dirname, join } = require("node:path");
const { createFileRegistry, fromBinary, getOption, ScalarType } = require("@bufbuild/protobuf");
const { FileDescriptorSetSchema } = require("@bufbuild/protobuf/wkt");
const prettier = require("prettier");

const ROOT = join(__dirname, "..");
const PACKAGE = "weir.v1";

// The generated code has no comments in its descriptors, so they are built afresh.
const image = execFileSync(process.execPath, [require.resolve("@bufbuild/buf/bin/buf"), "build", "-o", "-"], {
  cwd: ROOT,
  maxBuffer: Infinity,
});
const registry = createFileRegistry(fromBinary(FileDescriptorSetSchema, image));
const files = [...registry.files]
  .filter((file) => file.proto.package === PACKAGE)
  .sort((a, b) => (a.name < b.name ? -1 : 1));

/** Where descriptor.proto keeps each kind: the field's number, and the list in the parent. */
const PLACES = {
  message: [4, "messages"],
  enum: [5, "enums"],
  service: [6, "services"],
  field: [2, "fields"],
  oneof: [8, "oneofs"],
  enum_value: [2, "values"],
  rpc: [2, "methods"],
};

function comment(desc) {
  const path = [];
  let file;
  for (let at = desc; at; at = at.parent) {
    const [number, list] = PLACES[at.kind ?? "enum_value"];
    path.unshift(number, (at.parent ?? at.file)[list].indexOf(at));
    file = at.file;
  }
  const location = file.proto.sourceCodeInfo.location.find((each) => each.path.join() === path.join());
  return (location?.leadingComments ?? "").trim().replace(/\s+/g, " ");
}

/** A oneof's comment describes its fields. */
const fieldComment = (field) =>
  [field.oneof && comment(field.oneof), comment(field)].filter(Boolean).join(" ");

const rulesOf = (desc) => getOption(desc, registry.getExtension(`buf.validate.${desc.kind}`));

/** Whether the rules refuse the value that the field has when it is left out. */
function isRequired(field) {
  const { required, type } = rulesOf(field);
  if (required || field.oneof || field.proto.proto3Optional || field.fieldKind === "message") return required;
  const { minLen, lenBytes, minItems, notIn, greaterThan } = type.value ?? {};
  return minLen > 0 || lenBytes > 0 || minItems > 0 || notIn?.includes(0) || greaterThan?.value > 0;
}

const prose = (text) => text.replace(/[|<*]/g, "\\$&");
const table = (head, rows) =>
  [head, head.map(() => "---"), ...rows].map((row) => `| ${row.join(" | ")} |`).join("\n");
const link = ({ name, typeName }) =>
  typeName.startsWith(PACKAGE) ? `[${name}](#${name.toLowerCase()})` : `\`${typeName}\``;

function typeOf(field) {
  const named = field.message ?? field.enum;
  const type = named ? link(named) : ScalarType[field.scalar].toLowerCase();
  if (field.fieldKind === "map") return `map of ${type}`;
  if (field.fieldKind === "list") return `list of ${type}`;
  return field.proto.proto3Optional ? `optional ${type}` : type;
}

function fieldRow(field) {
  const notes = [isRequired(field) && "Required.", field.oneof && `One of \`${field.oneof.name}\`.`];
  return [
    `\`${field.name}\``,
    typeOf(field),
    [...notes, prose(fieldComment(field))].filter(Boolean).join(" "),
  ];
}

function reference() {
  const section = (title, list, body) => [
    `## ${title}`,
    ...files
      .flatMap((file) => file[list])
      .flatMap((each) => [`### ${each.name}`, prose(comment(each)), body(each)]),
  ];
  const rpcRow = (rpc) => [
    `\`${rpc.name}\``,
    `${rpc.methodKind === "bidi_streaming" ? "stream of " : ""}${link(rpc.input)}`,
    `${rpc.methodKind === "unary" ? "" : "stream of "}${link(rpc.output)}`,
    prose(comment(rpc)),
  ];
  const valueRow = (value) => [`\`${value.name}\``, value.number, prose(comment(value))];
  return [
    "# API reference",
    "Generated from [proto/weir/v1](../proto/weir/v1) by `npm run generate`. [The API](api.md) shows how to call it.",
    ...section("Services", "services", ({ methods }) =>
      table(["RPC", "Request", "Response", "Description"], methods.map(rpcRow)),
    ),
    ...section("Messages", "messages", ({ fields }) =>
      fields.length > 0 ? table(["Field", "Type", "Description"], fields.map(fieldRow)) : "No fields.",
    ),
    ...section("Enums", "enums", ({ values }) =>
      table(["Value", "Number", "Description"], values.map(valueRow)),
    ),
  ].join("\n\n");
}

function jsonSchema() {
  const definitions = {};
  const spellings = (field) => [...new Set([field.name, field.jsonName])];
  const present = (fields) => fields.flatMap(spellings).map((name) => ({ required: [name] }));

  function value(field) {
    if (field.enum) {
      const values = field.enum.values.filter(({ number }) => number > 0);
      return {
        enum: [...values.map((each) => each.localName.toLowerCase()), ...values.map((each) => each.name)],
      };
    }
    if (field.message?.typeName === "google.protobuf.Struct") return { type: "object" };
    if (field.message?.typeName === "google.protobuf.Duration") {
      return {
        anyOf: [{ type: "string", pattern: "^(\\d+(\\.\\d+)? *[a-z]+ *)+$" }, { const: 0 }],
        examples: ["30s", "5m"],
      };
    }
    if (field.message) return message(field.message);
    if (field.scalar === ScalarType.BOOL) return { type: "boolean" };
    // A version such as 1.10 is read as it was typed.
    if (field.scalar === ScalarType.STRING) return { type: ["string", "number", "boolean"] };
    const { greaterThan, lessThan } = rulesOf(field).type.value ?? {};
    const bound = (rule) => (rule?.case ? Number(rule.value) : undefined);
    return {
      type: ["integer", "string"],
      pattern: "^[+-]?\\d+(_\\d+)*$",
      minimum: bound(greaterThan),
      maximum: bound(lessThan),
    };
  }

  function message(desc) {
    if (!definitions[desc.name]) {
      const properties = {};
      const allOf = [
        ...desc.fields.filter(isRequired).map((field) => ({ anyOf: present([field]) })),
        ...desc.oneofs
          .filter((oneof) => rulesOf(oneof).required)
          .map(({ fields }) => ({ oneOf: present(fields) })),
      ];
      // Entered before its fields are, since a workflow may hold workflows.
      definitions[desc.name] = {
        description: comment(desc) || undefined,
        type: "object",
        properties,
        additionalProperties: false,
        allOf: allOf.length > 0 ? allOf : undefined,
      };
      for (const field of desc.fields) {
        const type = field.fieldKind === "list" ? { type: "array", items: value(field) } : value(field);
        for (const name of spellings(field))
          properties[name] = { description: fieldComment(field) || undefined, ...type };
      }
    }
    return { $ref: `#/definitions/${desc.name}` };
  }

  const root = message(registry.getMessage(`${PACKAGE}.Workflow`));
  definitions.Workflow.properties.$schema = { type: "string" };
  const $schema = "http://json-schema.org/draft-07/schema#";
  return JSON.stringify({ $schema, title: "Weir workflow", allOf: [root], definitions });
}

async function write(path, text) {
  const filepath = join(ROOT, path);
  const target = join(process.argv[2] ?? ROOT, path);
  mkdirSync(dirname(target), { recursive: true });
  writeFileSync(
    target,
    await prettier.format(text, { ...(await prettier.resolveConfig(filepath)), filepath }),
  );
}

void write("docs/reference.md", reference());
void write("schema/workflow.schema.json", jsonSchema());
