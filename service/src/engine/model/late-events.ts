import type { Appliers } from "./applier.js";
import { charge, type PastAttempt, type Result, setPast } from "./attempts.js";
import { keepLateOutput } from "./progress/work-events.js";
import type { Run } from "./run.js";
import { confirmPiece, keyOf, noteInterruption, settleDoubt } from "./undo.js";

/** Names an attempt that the run no longer waits for, by the sequence of its lease. `cost` is all that it has been charged. */
export interface Late {
  lease: number;
  stepIndex: number;
  item: number;
  attempt: number;
  cost: number;
}

export type LateEvent =
  | (Late & { type: "lateCost"; applied?: PastAttempt })
  | (Late & {
      type: "lateResult";
      result: Result;
      interrupted?: true;
      /** The output is kept for the task's compensation. */
      undoable?: true;
      /** The output is kept for a retry of the run. */
      kept?: true;
    })
  /** Heartbeats keep a revoked lease until then. Without a time, it has run out. */
  | { type: "revocationChecked"; note: true; lease: number; untilMs?: number };

function pastOf(run: Run, sequence: number): PastAttempt {
  const past = run.attempts.past.get(sequence);
  if (!past) throw new Error(`run ${run.id} has an event of an attempt that it does not remember`);
  return past;
}

/** The events of attempts that the run no longer waits for. */
export const lateAppliers: Appliers<LateEvent> = {
  lateCost(run, { lease, cost, applied }): void {
    const past = applied ?? pastOf(run, lease);
    charge(run, past.price, past.charged ?? 0, cost, false);
    setPast(run, lease, { ...past, charged: cost });
  },

  lateResult(run, { lease, cost, result, interrupted, undoable, kept }, timeMs): void {
    const past = pastOf(run, lease);
    charge(run, past.price, past.charged ?? 0, cost, result.kind === "output");
    setPast(run, lease, { ...past, charged: cost, result: "late", lease: undefined });
    if (past.unconfirmed) return;
    const key = keyOf({ visit: past.visit, piece: past.item });
    const output = result.kind === "output" ? result.json : undefined;
    const didNothing = result.kind === "error" ? result.permanent : result.kind === "release";
    if (didNothing && !interrupted) settleDoubt(run, key);
    else confirmPiece(run, key, undoable && output);
    if (interrupted) noteInterruption(run, key, timeMs);
    if (kept) keepLateOutput(run, past.item, output ?? "");
  },

  revocationChecked(run, { lease, untilMs }): void {
    const past = pastOf(run, lease);
    const extended = past.lease && untilMs ? { ...past.lease, expiresAtMs: untilMs } : undefined;
    setPast(run, lease, { ...past, lease: extended });
  },
};
