// V8 makes a substring a view of its source, so 40 characters of a run's input can keep a megabyte alive that
// nothing counts. Any part of a user's text that may outlive the whole is cut with these.

/** A view may keep this many other characters alive, and an eighth of its own length more. */
const SPARE_LENGTH = 32;

/** Like `slice`, but a part that is much smaller than its source is a copy. */
export function partOf(source: string, from: number, to = source.length): string {
  const part = source.slice(from, to);
  if (source.length - part.length <= SPARE_LENGTH + part.length / 8) return part;
  // Joining two pieces writes a new string. It is the cheapest way to one on Node 20 to 26.
  return [part.slice(0, 1), part.slice(1)].join("");
}

export function trimmed(text: string): string {
  const from = text.length - text.trimStart().length;
  return partOf(text, from, Math.max(from, text.trimEnd().length));
}

/** Counting a text's bytes takes as long as copying it several times, so this counts only if it must. */
export function exceedsBytes(text: string, maxBytes: number): boolean {
  return 3 * text.length > maxBytes && Buffer.byteLength(text) > maxBytes;
}

let scratch = Buffer.alloc(0);

/** A copy of an ASCII text that takes one byte a character. */
export function narrowCopy(ascii: string): string {
  if (scratch.length < ascii.length) scratch = Buffer.allocUnsafeSlow(ascii.length);
  return scratch.toString("latin1", 0, scratch.write(ascii, "latin1"));
}
