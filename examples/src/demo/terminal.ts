import { constants } from "node:os";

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

/** Resolves with the exit code once the user, or a closed pipe, has ended the program. */
export function interruption(): Promise<number> {
  return new Promise((done) => {
    for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
      process.on(signal, () => done(128 + constants.signals[signal]));
    }
    process.stdout.on("error", () => done(1));
  });
}
