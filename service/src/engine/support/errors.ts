import { partOf } from "./strings.js";

/** A limit that some usage would exceed. */
export interface Breach {
  readonly limitName: string;
  readonly limit: number;
  readonly needed: number;
}

/** Only "unavailable" and "overloaded" may be cured by trying again. */
export type RefusalKind =
  "invalid" | "not-found" | "exists" | "precondition" | "expired" | "unavailable" | "overloaded";

/** A call that Weir turns down, in words meant for its caller. Any other error is a defect. */
export class Refusal extends Error {
  override readonly name = "Refusal";

  constructor(
    readonly kind: RefusalKind,
    message: string,
    readonly breach?: Breach,
  ) {
    super(message);
  }
}

export function invalid(path: string, problem: string): Refusal {
  return new Refusal("invalid", `${path}: ${problem}`);
}

/** The start of a text, never ending in half a character, which no protobuf string may hold. */
export function clip(text: string, length: number): string {
  return partOf(text, 0, length).replace(/\p{Surrogate}$/u, "");
}

/** Users' text inside a message: short, and with its control characters escaped. */
export function quote(text: string): string {
  return JSON.stringify(text.length > 100 ? `${clip(text, 100)}…` : text);
}
