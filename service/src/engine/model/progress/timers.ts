import type { Appliers } from "../applier.js";
import { setProgress } from "./progress.js";

/** Set once a step with a condition or a timeout has begun in earnest. */
export interface Entered {
  readonly timeoutAtMs?: number | undefined;
}

export type TimerEvent =
  | { type: "stepEntered"; note: true; timeoutAtMs?: number }
  | { type: "delayOpened"; note: true; wakeAtMs: number };

export const timerAppliers: Appliers<TimerEvent> = {
  stepEntered: (run, { timeoutAtMs }) => setProgress(run, { entered: { timeoutAtMs } }),
  delayOpened: (run, { wakeAtMs }) => setProgress(run, { wakeAtMs }),
};
