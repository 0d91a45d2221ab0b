import * as yaml from "yaml";
import { quote } from "../../engine/support/errors.js";

// Text without quotes can be valid YAML and still mean something other than what was typed. Each function here
// returns the problem with such a value, or undefined.

export const QUOTE_IT = "if the value is text, quote it";

/** The fields that hold a sentence or a condition. All other text is a name. */
export const FREE_TEXT_FIELDS = ["prompt", "when", "while", "until"];

/** Spellings that are a number, a truth value or null to any reader, and not only to YAML. */
const PLAIN_LITERAL = /^(true|false|null|~|-?(0|[1-9]\d*)(\.\d+)?(e[+-]?\d+)?)$/i;

/** YAML strips a leading "!" or "&word" from a value. No field needs a tag, and an anchor is of use only to an alias. */
export function strippedPrefix(node: yaml.Node, aliased: ReadonlySet<unknown>): string | undefined {
  if (node.tag) return `YAML takes a leading "!" for a tag, and drops it; ${QUOTE_IT}`;
  if (yaml.isScalar(node) && node.anchor && !aliased.has(node))
    return `YAML takes ${quote(`&${node.anchor}`)} for an anchor, which nothing uses, and drops it; ${QUOTE_IT}`;
  return undefined;
}

/** For a scalar that is read as text. `fileText` is what it was parsed from. */
export function misreadText(node: yaml.Scalar, fileText: string, isFreeText: boolean): string | undefined {
  if (node.type !== yaml.Scalar.PLAIN) return undefined;
  const [start, end] = node.range ?? [0, 0];
  if (!isFreeText && fileText.slice(start, end).includes("\n"))
    return `YAML joins these lines into ${quote(node.source ?? "")}; check their indentation, or quote it`;
  const comment = /[ \t]+(#.*)/y;
  comment.lastIndex = end;
  const [, dropped] = comment.exec(fileText) ?? [];
  // After a name, "# words" is taken for the comment that it looks like, but "#42" is not.
  if (dropped && (isFreeText || /^#+[^#\s]/.test(dropped)))
    return `YAML drops ${quote(dropped)} as a comment; to keep or end the text there, quote it`;
  return undefined;
}

/** For a value in free-form data, where no field says what type it has. */
export function misreadData(node: unknown, fileText: string): string | undefined {
  if (node === null || (yaml.isScalar(node) && node.value === null && !node.source))
    return 'a key has no value, which a "," or "#" in text can cause; write null, or quote it';
  if (!yaml.isScalar(node)) return undefined;
  if (typeof node.value === "string") return misreadText(node, fileText, true);
  const { source = "" } = node;
  return PLAIN_LITERAL.test(source)
    ? undefined
    : `YAML reads ${source} as ${String(node.value)}; ${QUOTE_IT}`;
}
