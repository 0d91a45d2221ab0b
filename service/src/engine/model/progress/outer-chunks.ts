import { hash } from "node:crypto";

/**
 * What a handler has written to the stream outside its steps. A replay writes all that again, and must add nothing. Chunks are
 * known by their content and not their place, so a deploy that adds or removes one neither doubles nor swallows another.
 * Each field is a row of marks, one for each chunk.
 */
export interface OuterChunks {
  /** Those that will stay. */
  readonly kept: string;
  /** Those of `kept` that the current attempt has not written yet. */
  readonly awaited: string;
  /** Those that the current attempt has added, and that are retracted unless it gets further. */
  readonly pending: string;
}

export const NO_OUTER_CHUNKS: OuterChunks = { kept: "", awaited: "", pending: "" };

const MARK_LENGTH = 7;

function markOf(chunk: string): string {
  return `.${hash("sha1", chunk, "base64").slice(0, MARK_LENGTH - 1)}`;
}

/** A replay in the same order finds each mark at the start. */
function without(marks: string, mark: string): string {
  const at = marks.indexOf(mark);
  return at < 0 ? marks : marks.slice(0, at) + marks.slice(at + MARK_LENGTH);
}

/** Sorts the chunks of one write into new ones and ones that are only written again. */
export class RepeatFinder {
  /** The marks of the latter. */
  repeated = "";

  constructor(private awaited: string) {}

  isNew(chunk: string): boolean {
    if (!this.awaited) return true;
    const mark = markOf(chunk);
    const rest = without(this.awaited, mark);
    if (rest.length === this.awaited.length) return true;
    this.awaited = rest;
    this.repeated += mark;
    return false;
  }
}

export function afterWrite(outer: OuterChunks, added: readonly string[], repeated: string): OuterChunks {
  let { awaited } = outer;
  for (let at = 0; at < repeated.length; at += MARK_LENGTH)
    awaited = without(awaited, repeated.slice(at, at + MARK_LENGTH));
  return { kept: outer.kept, awaited, pending: outer.pending + added.map(markOf).join("") };
}

export function afterPoint(outer: OuterChunks): OuterChunks {
  return { ...outer, kept: outer.kept + outer.pending, pending: "" };
}

export function atReplay({ kept }: OuterChunks): OuterChunks {
  return { kept, awaited: kept, pending: "" };
}
