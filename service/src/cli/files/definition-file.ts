import {
  type DescField,
  type DescMessage,
  fromJson,
  type JsonObject,
  type JsonValue,
  ScalarType,
} from "@bufbuild/protobuf";
import { type Workflow, WorkflowSchema } from "@weir/sdk/proto";
import * as yaml from "yaml";
import { quote } from "../../engine/support/errors.js";
import { UsageError } from "../exit.js";
import { printable } from "../terminal/text.js";
import { at, findField, readValue, SPECIAL_SPACE, SPECIAL_SPACE_PROBLEM } from "./values.js";
import { FREE_TEXT_FIELDS, misreadData, misreadText, QUOTE_IT, strippedPrefix } from "./yaml-traps.js";

/** As the service begins the path of a field at fault. */
export const ROOT = "definition";
const MAX_DEPTH = 100;
const MAX_ALIASES = 10_000;
/** The faults of syntax that quotes cannot mend. */
const LAYOUT_FAULTS: yaml.ErrorCode[] = ["MULTIPLE_DOCS", "DUPLICATE_KEY", "TAB_AS_INDENT"];

/** Mistakes that do not depend on each other. The message is the first. */
export class Mistakes extends UsageError {
  constructor(readonly all: string[]) {
    super(all[0]);
  }
}

/** A workflow in YAML or JSON. The descriptors, and not YAML's guesses, say what type each value has. */
export class DefinitionFile {
  readonly definition: Workflow;
  private readonly lineCounter = new yaml.LineCounter();
  private readonly offsets = new Map<string, number>();
  private readonly mistakes: string[] = [];
  private readonly text: string;
  private readonly document: yaml.Document;

  constructor(
    private readonly name: string,
    text: string,
  ) {
    if (text.includes("\0")) throw new UsageError(`${name}: is not UTF-8 text; save it as UTF-8`);
    const options = { lineCounter: this.lineCounter, prettyErrors: false, merge: true, stringKeys: true };
    // An accent is one character or two, depending on where it was typed, and must give one hash.
    const lines = text.normalize("NFC").split(/\r\n?|\n/);
    this.text = lines.join("\n");
    this.document = yaml.parseDocument(this.text, options);
    const [fault] = [...this.document.errors, ...this.document.warnings];
    if (fault) {
      const problem = fault.code === "MULTIPLE_DOCS" ? "a file holds one workflow only" : fault.message;
      const line = lines[this.lineCounter.linePos(fault.pos[0]).line - 1] ?? "";
      const quoting = LAYOUT_FAULTS.includes(fault.code) ? "" : `; ${QUOTE_IT}`;
      const hint = SPECIAL_SPACE.test(line) ? `; the line ${SPECIAL_SPACE_PROBLEM}` : quoting;
      throw new UsageError(`${this.lineAt(fault.pos[0])}: ${problem}, in ${quote(line)}${hint}`);
    }
    this.checkPrefixes(this.checkAliases());
    this.mark(ROOT, this.document.contents);
    const json = this.message(WorkflowSchema, this.document.contents, ROOT);
    if (this.mistakes.length > 0) throw new Mistakes(this.mistakes);
    this.definition = fromJson(WorkflowSchema, json);
  }

  /** Adds the file and line to a refusal from the service's checks, if it is about the definition. */
  locate(refusal: string): string {
    const [, path, problem] = /^(definition(?:\.\S+)?): (.*)$/s.exec(refusal) ?? [];
    return path ? `${this.place(path)}: ${problem}` : refusal;
  }

  /** Returns the nodes that aliases stand for. */
  private checkAliases(): Set<unknown> {
    const targets = new Set<unknown>();
    yaml.visit(this.document, {
      Alias: (_key, alias, ancestors) => {
        const target = alias.resolve(this.document);
        targets.add(target);
        if (target && !ancestors.includes(target)) return;
        const problem = target ? "is inside its own anchor" : `has no anchor before it; ${QUOTE_IT}`;
        throw new UsageError(`${this.lineAt(alias.range?.[0])}: the alias *${alias.source} ${problem}`);
      },
    });
    try {
      this.document.toJS({ maxAliasCount: MAX_ALIASES });
    } catch (cause) {
      throw new UsageError(`${this.name}: ${(cause as Error).message}`, { cause });
    }
    return targets;
  }

  private checkPrefixes(aliased: ReadonlySet<unknown>): void {
    yaml.visit(this.document, {
      Value: (_key, node) => this.refuseAt(node, strippedPrefix(node, aliased)),
    });
  }

  private message(schema: DescMessage, node: unknown, path: string): JsonObject {
    if (path.split(".").length > MAX_DEPTH) this.refuse(path, "is nested too deeply");
    const json: JsonObject = {};
    const taken = new Map<unknown, string>();
    for (const [name, { key, value }] of this.pairs(node, path)) {
      if (path === ROOT && name === "$schema") continue;
      this.noting(() => {
        const field = at(this.mark(`${path}.${name}`, key), () => findField(schema, name));
        const fieldPath = `${path}.${field.name}`;
        this.mark(fieldPath, key);
        const given = this.resolve(value);
        if (given === null || (yaml.isScalar(given) && given.value === null)) {
          // A limit whose number was forgotten must not pass for no limit.
          if (!given?.source)
            this.refuse(fieldPath, `has no value; if it is text that begins with "#", quote it`);
          return;
        }
        const rival = taken.get(field.oneof ?? field);
        if (rival) this.refuse(fieldPath, `cannot be given together with ${rival}`);
        taken.set(field.oneof ?? field, name);
        json[field.name] =
          field.fieldKind === "list"
            ? this.list(field, given, fieldPath)
            : this.value(field, given, fieldPath);
      });
    }
    return json;
  }

  /** Goes on after a mistake in one field or item, since the others can be read without it. */
  private noting(read: () => void): void {
    try {
      read();
    } catch (error) {
      if (!(error instanceof UsageError)) throw error;
      this.mistakes.push(error.message);
    }
  }

  /** With those that "<<" merges in, which never replace the mapping's own. */
  private pairs(given: unknown, path: string): Map<string, yaml.Pair> {
    const node = this.resolve(given);
    if (!yaml.isMap(node)) this.refuse(path, 'must be a mapping, with a "name: value" for each field');
    const pairs = new Map<string, yaml.Pair>();
    for (const pair of node.items) {
      const name = yaml.isScalar(pair.key) ? (pair.key.source ?? "") : "";
      if (name !== "<<") {
        pairs.set(name, pair);
        continue;
      }
      const sources = this.resolve(pair.value);
      for (const source of yaml.isSeq(sources) ? sources.items : [sources]) {
        for (const [other, merged] of this.pairs(source, path))
          if (!pairs.has(other)) pairs.set(other, merged);
      }
    }
    return pairs;
  }

  private list(field: DescField, node: unknown, path: string): JsonValue[] {
    if (!yaml.isSeq(node)) this.refuse(path, "must be a list");
    const values: JsonValue[] = [];
    for (const [index, item] of node.items.entries()) {
      this.mark(`${path}[${index}]`, item);
      this.noting(() => values.push(this.value(field, this.resolve(item), `${path}[${index}]`)));
    }
    return values;
  }

  private value(field: DescField, node: unknown, path: string): JsonValue {
    if (field.message?.typeName === "google.protobuf.Struct") return this.struct(node, path);
    if (field.message && field.message.typeName !== "google.protobuf.Duration") {
      return this.message(field.message, node, path);
    }
    if (!yaml.isScalar(node)) this.refuse(path, `must be a single value; ${QUOTE_IT}`);
    const problem =
      field.scalar === ScalarType.STRING &&
      misreadText(node, this.text, FREE_TEXT_FIELDS.includes(field.name));
    if (problem) this.refuse(path, problem);
    // The source is what was typed: 1.10, where the value is 1.1.
    return at(this.place(path), () => readValue(field, node.source ?? ""));
  }

  private struct(node: unknown, path: string): JsonValue {
    if (!yaml.isMap(node)) this.refuse(path, "must be a mapping");
    this.checkData(node);
    const json = JSON.stringify(node.toJS(this.document), (_key, value: unknown) => {
      if (typeof value === "number" && !(Math.abs(value) <= Number.MAX_SAFE_INTEGER)) {
        this.refuse(path, "cannot hold a number of 2^53 or more exactly");
      }
      return value;
    });
    return JSON.parse(json) as JsonValue;
  }

  private checkData(node: yaml.Node): void {
    yaml.visit(node, {
      Alias: (_key, alias) => this.checkData(this.resolve(alias) as yaml.Node),
      Pair: (_key, { key, value }) =>
        this.refuseAt(key, value === null ? misreadData(value, this.text) : undefined),
      Scalar: (key, scalar) =>
        this.refuseAt(scalar, key === "key" ? undefined : misreadData(scalar, this.text)),
    });
  }

  private refuseAt(node: unknown, problem: string | undefined): void {
    if (problem)
      throw new UsageError(`${this.lineAt(yaml.isNode(node) ? node.range?.[0] : 0)}: ${printable(problem)}`);
  }

  private resolve(node: unknown): unknown {
    return yaml.isAlias(node) ? node.resolve(this.document) : node;
  }

  /** Remembers where a path is in the file, and returns that place. */
  private mark(path: string, node: unknown): string {
    this.offsets.set(path, (yaml.isNode(node) && node.range?.[0]) || 0);
    return this.place(path);
  }

  /** A field that is missing is placed at the nearest one around it. */
  private place(path: string): string {
    let known = path;
    while (!this.offsets.has(known))
      known = known.slice(0, Math.max(...[".", "["].map((mark) => known.lastIndexOf(mark))));
    const line = this.lineAt(this.offsets.get(known));
    return path === ROOT ? line : `${line}: ${printable(path.slice(ROOT.length + 1))}`;
  }

  private lineAt(offset = 0): string {
    return `${this.name}:${Math.max(this.lineCounter.linePos(offset).line, 1)}`;
  }

  private refuse(path: string, problem: string): never {
    throw new UsageError(`${this.place(path)}: ${problem}`);
  }
}
