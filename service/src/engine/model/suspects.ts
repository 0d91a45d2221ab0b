import type { TaskPlan } from "./plan.js";
import type { Lease } from "./progress/work.js";

// When a worker dies, any of its tasks may have killed it. Each becomes a suspect, and is tried again further apart
// from the others, until a task that still kills its worker has run alone. Only then may it fail for that.

/** However many tasks were lost together, one worker gets through them in about this many rounds. */
const ROUNDS = 32;
/** Running alone idles a whole worker, so it waits for a second loss, and for more where attempts are plenty. */
const LOSSES_BEFORE_ALONE = { least: 2, most: 5 };

export interface Suspicion {
  /** The most suspects that a worker may run at once, this one included. */
  readonly maxSuspects: number;
  /** No other task may run beside it. */
  readonly alone: boolean;
}

/** What falls on a task whose worker was lost while it held `peers` tasks. */
export function suspicionAfter({ maxAttempts }: TaskPlan, { losses = 0 }: Lease, peers: number): Suspicion {
  const { least, most } = LOSSES_BEFORE_ALONE;
  return {
    maxSuspects: losses === 0 ? 1 + Math.floor(peers / ROUNDS) : 1,
    alone: losses + 1 >= Math.min(Math.max(least, maxAttempts - 1), most),
  };
}
