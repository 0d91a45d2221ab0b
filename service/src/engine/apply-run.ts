import { dropLeases } from "./apply-work.js";
import type { Draft } from "./run.js";

// Changes that the events of several files make.

/** Stops all that the run has under way, but for a start: its runs are still owed. */
export function halt(run: Draft): void {
  dropLeases(run);
  run.wait = run.keyHolders = run.entered = run.deadlineMs = undefined;
  run.paused = run.yielded = false;
}

export function leaveStep(run: Draft): void {
  dropLeases(run);
  run.work = run.wait = run.start = run.keyHolders = run.wakeAtMs = run.entered = undefined;
}

/** Keeps the id of a call that is safe to repeat. */
export function remember(run: Draft, id: string | undefined): void {
  if (id) run.signalIds = run.signalIds.with(id, true, true);
}
