import type { Draft } from "../run.js";
import type { DependencyWait } from "./dependencies.js";
import { Handlers } from "./handlers.js";
import type { KeySearch, Start } from "./start.js";
import type { Entered } from "./timers.js";
import type { Work } from "./work.js";

// How far a run has got with the current visit of its step. Each part has a file of its own in this folder, with its
// events. A step uses the parts that it needs: one that runs a workflow has a start, and then a wait.

export interface Progress {
  /** The tasks of a task, for-each or parallel step, or of a compensation. */
  readonly work: Work | undefined;
  /** What the handlers of those tasks have stored, and wait for. */
  readonly handlers: Handlers | undefined;
  readonly wait: DependencyWait | undefined;
  readonly start: Start | undefined;
  readonly keySearch: KeySearch | undefined;
  readonly entered: Entered | undefined;
  /** When a delay ends. */
  readonly wakeAtMs: number | undefined;
}

export const NO_PROGRESS: Progress = {
  work: undefined,
  handlers: undefined,
  wait: undefined,
  start: undefined,
  keySearch: undefined,
  entered: undefined,
  wakeAtMs: undefined,
};

export function setProgress(run: Draft, parts: Partial<Progress>): void {
  run.progress = { ...run.progress, ...parts };
}
