import { splitNumber } from "lossless-json";
import { isObject, membersOf, stringEnd } from "./text.js";

const SCALAR_END = /[,\]}]|$/g;

/**
 * One spelling for all the texts of a value, whatever their key order and however they write a number.
 * RFC 8785 will not do here: it rounds numbers to doubles.
 */
export function canonical(json: string): string {
  let at = 0;

  function string(): string {
    const start = at;
    at = stringEnd(json, start);
    return json.slice(start, at);
  }

  function eachElement(read: () => void): void {
    at++;
    while (json[at] !== "]" && json[at] !== "}") {
      read();
      if (json[at] === ",") at++;
    }
    at++;
  }

  function value(): string {
    if (json[at] === '"') return string();
    if (json[at] === "[") {
      let list = "[";
      eachElement(() => (list += `${value()},`));
      return `${list}]`;
    }
    if (json[at] === "{") {
      const members = new Map<string, string>();
      eachElement(() => {
        const key = string();
        at++;
        members.set(key, value());
      });
      let object = "{";
      for (const key of [...members.keys()].sort()) object += `${key}:${members.get(key) ?? ""},`;
      return `${object}}`;
    }
    SCALAR_END.lastIndex = at;
    const scalar = json.slice(at, SCALAR_END.exec(json)?.index);
    at += scalar.length;
    if (scalar === "true" || scalar === "false" || scalar === "null") return scalar;
    const { sign, digits, exponent } = splitNumber(scalar);
    return digits === "0" ? "0" : `${sign}${digits}e${String(exponent)}`;
  }

  return value();
}

export function sameValue(a: string, b: string): boolean {
  return a === b || canonical(a) === canonical(b);
}

/** An object may have more keys than its pattern, at any depth. Anything else must be equal. */
export function contains(json: string, pattern: string): boolean {
  if (!isObject(json) || !isObject(pattern)) return sameValue(json, pattern);
  const members = new Map(membersOf(json));
  return membersOf(pattern).every(([key, wanted]) => {
    const found = members.get(key);
    return found !== undefined && contains(found, wanted);
  });
}
