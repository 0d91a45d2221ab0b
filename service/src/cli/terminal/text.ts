/** What a terminal would obey and not show: escape codes, line ends, and overrides of the direction of text. */
const UNPRINTABLE = /[\p{Control}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu;

/** Spells such characters as JSON does, so compact JSON keeps its meaning. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (character) =>
    character === "\n" ? "\\n" : `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

export function shorten(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length).replace(/\p{Surrogate}$/u, "")}…` : text;
}

/** Lines up the columns of rows. */
export function table(rows: readonly (readonly string[])[]): string[] {
  const cells = rows.map((row) => row.map(printable));
  const widths: number[] = [];
  for (const row of cells) {
    for (const [column, cell] of row.entries()) widths[column] = Math.max(widths[column] ?? 0, cell.length);
  }
  return cells.map((row) =>
    row
      .map((cell, column) => cell.padEnd(widths[column] ?? 0))
      .join("  ")
      .trimEnd(),
  );
}

export function print(line: string): void {
  process.stdout.write(`${printable(line)}\n`);
}

/** For a person, and so kept out of what a script reads. */
export function note(line: string): void {
  process.stderr.write(`${printable(line)}\n`);
}

/** Replaces the cursor's line, on a terminal only. Wrapping is off meanwhile, since only one line is erased. */
export function showProgress(line: string): void {
  if (process.stdout.isTTY) process.stdout.write(`\r\x1b[2K\x1b[?7l${printable(line)}\x1b[?7h`);
}
