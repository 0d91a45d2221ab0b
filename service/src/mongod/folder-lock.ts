import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { lock } from "proper-lockfile";

/** A holder that was killed stops refreshing its lock, which lapses after this long. */
export const LOCK_LAPSE_MS = 4000;
const RETRY_MS = 250;

/** Creates the folder and keeps other Weir processes out of it. Returns the function that lets them in again. */
export async function lockFolder(folder: string, waitMs: number): Promise<() => Promise<void>> {
  await mkdir(folder, { recursive: true });
  try {
    return await lock(folder, {
      lockfilePath: join(folder, "weir.lock"),
      stale: LOCK_LAPSE_MS,
      update: 1000,
      retries: { retries: Math.ceil(waitMs / RETRY_MS), factor: 1, minTimeout: RETRY_MS },
    });
  } catch (cause) {
    if ((cause as NodeJS.ErrnoException).code !== "ELOCKED") throw cause;
    throw new Error(`The folder ${folder} is in use by another Weir process. Stop that process first.`, {
      cause,
    });
  }
}
