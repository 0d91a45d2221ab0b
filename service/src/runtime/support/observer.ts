import type { Event } from "../../engine/model/events.js";
import type { Run } from "../../engine/model/run.js";

/** Sees what a replica does, for metrics and traces. It is called on the hot path, and must not throw. */
export interface Observer {
  /** This replica made these events durable. `before` is undefined if they created the run. */
  committed(before: Run | undefined, run: Run, events: readonly Event[], timeMs: number): void;
  /** How long after another replica posted notices they arrived. */
  changeLag(lagMs: number): void;
}
