import type { Logger } from "pino";

const FIRST_MS = 1000;
const EVERY_MS = 10_000;

/** Logs that the work is under way if it lasts, so that a slow start does not look like a hang. */
export async function withProgress<T>(log: Logger, what: string, work: Promise<T>): Promise<T> {
  const beganMs = performance.now();
  const tell = (): void => {
    log.info({ seconds: Math.round((performance.now() - beganMs) / 1000) }, what);
    timer = setTimeout(tell, EVERY_MS);
  };
  let timer = setTimeout(tell, FIRST_MS);
  return work.finally(() => clearTimeout(timer));
}
