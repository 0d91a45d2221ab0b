// The steps of the realistic workloads, which every system runs as they are.
import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

/** A run's input. */
export interface Work {
  n: number;
  steps: number;
  document: string;
  /** The length of each step's output. */
  addBytes: number;
  /** Each step sleeps for half of this to one and a half times it. */
  sleepMs: number;
}

const SUM_DIGITS = 12;

/** Random, so that no store can compress it away. */
export function randomText(length: number): string {
  return randomBytes(Math.ceil(length * 0.75))
    .toString("base64")
    .slice(0, length);
}

/** Its output begins with a sum over all that it was given, which shows that nothing was lost on the way. */
export async function doStep(work: Work, earlier: readonly string[]): Promise<string> {
  if (work.sleepMs > 0) await sleep(work.sleepMs * (0.5 + Math.random()));
  const sum = earlier.reduce((total, output) => total + output.length, work.n + work.document.length);
  return String(sum).padStart(SUM_DIGITS, "0") + randomText(work.addBytes - SUM_DIGITS);
}

export function isLastOutput({ n, steps, document, addBytes }: Work, output: string): boolean {
  const sum = n + document.length + (steps - 1) * addBytes;
  return output.length === addBytes && Number(output.slice(0, SUM_DIGITS)) === sum;
}
