import { keepLateOutput } from "./apply-work.js";
import type { Appliers } from "./apply.js";
import { charge, type PastAttempt, setPast } from "./attempts.js";
import type { Run } from "./run.js";
import { confirmPiece, keyOf, noteInterruption, settleDoubt } from "./undo.js";

function pastOf(run: Run, sequence: number): PastAttempt {
  const past = run.attempts.past.get(sequence);
  if (!past) throw new Error(`run ${run.id} has an event of an attempt that it does not remember`);
  return past;
}

/** The events of attempts that the run no longer waits for. */
export const lateAppliers = {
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
} satisfies Partial<Appliers>;
