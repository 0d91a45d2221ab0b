import { hash } from "node:crypto";
import { checkName } from "../../checks.js";
import { invalid } from "../../errors.js";

// A step's key is its name, after the key of the step around it and a "/". "#2" marks the name's second use there, and
// "~2" the step's second try. A wait's key begins with its kind and a ":".

const MAX_KEY_BYTES = 1000;

export function escaped(what: string, name: string): string {
  return checkName(what, name).replace(
    /[%#/:~]/g,
    (sign) => `%${sign.charCodeAt(0).toString(16).toUpperCase()}`,
  );
}

export function digestOf(text: string): string {
  return hash("sha256", text, "hex").slice(0, 16);
}

/** Gives keys to the steps of one handler, or to those inside one step. */
export class Keys {
  private readonly uses = new Map<string, number>();

  constructor(private readonly outerKey = "") {}

  next(name: string): string {
    const use = (this.uses.get(name) ?? 0) + 1;
    const key = `${this.outerKey && `${this.outerKey}/`}${name}${use > 1 ? `#${use}` : ""}`;
    if (key.length > MAX_KEY_BYTES / 3 && Buffer.byteLength(key) > MAX_KEY_BYTES)
      throw invalid(
        `a step's name, with those of the steps around it, may take ${MAX_KEY_BYTES} bytes at most`,
      );
    this.uses.set(name, use);
    return key;
  }
}

export function keyOfTry(key: string, attempt: number): string {
  return attempt > 1 ? `${key}~${attempt}` : key;
}
