import { sameValue } from "../json/compare.js";
import type { Member } from "../json/text.js";
import { type Draft, type Run, stepOf } from "./run.js";

// A step that times out must not leave the result of an earlier visit to pass for that of this one. So a
// run remembers which keys of its state were last set by a step that has a timeout.

/** Call it just before the current step merges these members into the state. */
export function trackStoredKeys(run: Draft, members: readonly Member[]): void {
  const { timesOut, resultKey } = stepOf(run);
  if (!timesOut && run.storedBy.size === 0) return;
  const storedBy = run.storedBy.clone();
  for (const [key, json] of members) {
    if (!timesOut && !storedBy.has(key)) continue;
    // A handler may return its whole state, and a nested run its whole input. Handing a value back sets nothing.
    const before = run.state.get(key);
    if (key !== resultKey && before !== undefined && sameValue(before, json)) continue;
    if (timesOut) storedBy.set(key, run.stepIndex);
    else storedBy.delete(key);
  }
  run.storedBy = storedBy;
}

/** What earlier visits of the current step have left in the state, or undefined if nothing. */
export function keysStoredByStep({ storedBy, stepIndex }: Run): string[] | undefined {
  const keys = storedBy.toArray().flatMap(([key, index]) => (index === stepIndex ? [key] : []));
  return keys.length > 0 ? keys : undefined;
}

export function removeStoredKeys(run: Draft, keys: string[]): void {
  run.state = run.state.withoutAll(keys);
  run.storedBy = run.storedBy.withoutKeys(keys);
}
