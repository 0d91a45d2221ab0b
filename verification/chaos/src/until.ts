import { setTimeout as sleep } from "node:timers/promises";

/** Asks until the answer is truthy. Returns undefined if the time runs out first. */
export async function until<T>(
  ask: () => T | Promise<T>,
  withinMs: number,
  everyMs = 100,
): Promise<T | undefined> {
  for (
    const deadlineMs = performance.now() + withinMs;
    performance.now() < deadlineMs;
    await sleep(everyMs)
  ) {
    const answer = await ask();
    if (answer) return answer;
  }
  return undefined;
}
