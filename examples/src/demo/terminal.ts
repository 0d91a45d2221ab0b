/** Prints a line. File names and contents must not be able to move the cursor or fake a line. */
export function say(line = ""): void {
  console.log(printable(line));
}

export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, (char) => `\\u{${char.charCodeAt(0).toString(16)}}`);
}

export function count(amount: number, noun: string): string {
  return `${amount} ${noun}${amount === 1 ? "" : "s"}`;
}
