export const EXIT = { callFailed: 1, badUsage: 2, runFailed: 3, runCancelled: 4 } as const;

/** A mistake in a command's arguments or in a file that it names. */
export class UsageError extends Error {
  override readonly name = "UsageError";
}
