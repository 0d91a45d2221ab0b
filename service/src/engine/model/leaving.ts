import { NO_PROGRESS, setProgress } from "./progress/progress.js";
import { dropLeases } from "./progress/work-events.js";
import type { Draft } from "./run.js";

/** Stops all that the run has under way, but for a start: its runs are still owed. */
export function halt(run: Draft): void {
  dropLeases(run);
  setProgress(run, { wait: undefined, keySearch: undefined, entered: undefined });
  run.deadlineMs = undefined;
  run.paused = run.yielded = false;
}

export function leaveStep(run: Draft): void {
  dropLeases(run);
  run.progress = NO_PROGRESS;
}
