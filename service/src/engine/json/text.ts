// Users' JSON is kept as compact text and never turned into values, so no number is rounded and no
// key is special. Every function here but `compact` takes text that `compact` has returned.

import { partOf, trimmed } from "../support/strings.js";

const QUOTE = 0x22;
const COMMA = 0x2c;
const BACKSLASH = 0x5c;
const SPACE = 0x20;

const BYTE_ORDER_MARK = "\ufeff";
const LONE_SURROGATE = /\p{Surrogate}/gu;

/** A key and the JSON text of its value. */
export type Member = readonly [key: string, json: string];

function nesting(code: number): number {
  if (code === 0x7b || code === 0x5b) return 1;
  return code === 0x7d || code === 0x5d ? -1 : 0;
}

/** The index just past the string that opens at `start`. */
export function stringEnd(json: string, start: number): number {
  for (let end = json.indexOf('"', start + 1); ; end = json.indexOf('"', end + 1)) {
    let backslashes = 0;
    while (json.charCodeAt(end - 1 - backslashes) === BACKSLASH) backslashes++;
    if (backslashes % 2 === 0) return end + 1;
  }
}

/**
 * Drops white space and needless escapes, so that a value has one size whichever language wrote it.
 * Throws SyntaxError if the text is not JSON.
 */
export function compact(text: string): string {
  const padded = text.startsWith(BYTE_ORDER_MARK) ? text.slice(1) : text;
  JSON.parse(padded);
  const json = trimmed(padded);
  const parts: string[] = [];
  let copied = 0;
  let backslash = json.indexOf("\\");
  for (let at = 0; at < json.length;) {
    const code = json.charCodeAt(at);
    if (code === QUOTE) {
      const end = stringEnd(json, at);
      if (backslash !== -1 && backslash < end) {
        parts.push(json.slice(copied, at), JSON.stringify(JSON.parse(json.slice(at, end))));
        copied = end;
        backslash = json.indexOf("\\", end);
      }
      at = end;
    } else {
      if (code <= SPACE) {
        if (copied < at) parts.push(json.slice(copied, at));
        copied = at + 1;
      }
      at++;
    }
  }
  const compacted = copied === 0 ? json : parts.join("") + json.slice(copied);
  // Half a character has no UTF-8, so only its escape survives storage.
  return compacted.replace(LONE_SURROGATE, (half) => JSON.stringify(half).slice(1, -1));
}

/** How many objects and lists enclose the innermost value. */
export function depthOf(json: string): number {
  let depth = 0;
  let deepest = 0;
  for (let at = 0; at < json.length;) {
    const code = json.charCodeAt(at);
    depth += nesting(code);
    if (depth > deepest) deepest = depth;
    at = code === QUOTE ? stringEnd(json, at) : at + 1;
  }
  return deepest;
}

/** Reads what stands between the commas of a list or an object. */
function mapElements<T>(json: string, read: (from: number, to: number) => T): T[] {
  const elements: T[] = [];
  const last = json.length - 1;
  let start = 1;
  let depth = 0;
  for (let at = 1; at < last;) {
    const code = json.charCodeAt(at);
    if (code === COMMA && depth === 0) {
      elements.push(read(start, at));
      start = at + 1;
    }
    depth += nesting(code);
    at = code === QUOTE ? stringEnd(json, at) : at + 1;
  }
  if (start < last) elements.push(read(start, last));
  return elements;
}

export function elementsOf(json: string): string[] {
  return mapElements(json, (from, to) => partOf(json, from, to));
}

/** A task's output is checked, merged and stored one after the other, and each of those asks for its members. */
let lastSplit: readonly [object: string, members: readonly Member[]] = ["{}", []];

export function membersOf(object: string): readonly Member[] {
  if (lastSplit[0] === object) return lastSplit[1];
  const members = mapElements(object, (from, to): Member => {
    const colon = stringEnd(object, from);
    return [JSON.parse(object.slice(from, colon)) as string, partOf(object, colon + 1, to)];
  });
  lastSplit = [object, members];
  return members;
}

export function objectOf(members: Iterable<Member>): string {
  const parts: string[] = [];
  for (const [key, json] of members) parts.push(`${JSON.stringify(key)}:${json}`);
  return `{${parts.join(",")}}`;
}

export function isObject(json: string): boolean {
  return json.startsWith("{");
}

export function isList(json: string): boolean {
  return json.startsWith("[");
}

/** The text of a JSON string, or undefined for any other value. */
export function stringOf(json: string): string | undefined {
  return json.startsWith('"') ? (JSON.parse(json) as string) : undefined;
}

/** The text of a string or an integer, as either may name something. Undefined for any other value. */
export function nameIn(json = ""): string | undefined {
  return /^-?\d+$/.test(json) ? json : stringOf(json);
}

/** Names a value's type for an error message. */
export function describe(json: string): string {
  if (isObject(json)) return "an object";
  if (isList(json)) return "a list";
  if (json.startsWith('"')) return "a string";
  return /^[a-z]/.test(json) ? json : "a number";
}
