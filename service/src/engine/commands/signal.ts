import { FailureReason, RunStatus } from "@weir/sdk/proto";
import { serveHandlers } from "../handlers/serve.js";
import { aboveCeiling } from "../model/budget.js";
import type { Decision } from "../model/decision.js";
import { type Failure, statusOf, stepOf } from "../model/run.js";
import { CEILINGS } from "../support/ceilings.js";
import { Refusal } from "../support/errors.js";
import { requireOpen } from "./control.js";

export interface SendSignal {
  readonly kind: "signal";
  readonly name: string;
  /** A compact JSON object. */
  readonly data: string;
  readonly signalId: string;
}

function refuseOn(failure: Failure | undefined, what = "signal"): void {
  if (failure)
    throw new Refusal("precondition", `the ${what} was not stored: ${failure.message}`, failure.breach);
}

/** Here, unlike anywhere else, a broken limit has a caller to refuse, so the run need not fail. */
export function refuseBrokenLimit({ run }: Decision, what: string): void {
  const failure = (run.end ?? run.undo.ending)?.failure;
  if (failure?.breach ?? failure?.reason === FailureReason.CEILING_REACHED) refuseOn(failure, what);
}

export function signal(decision: Decision, { name, data, signalId }: SendSignal): "stored" | "duplicate" {
  if (decision.run.inbox.callIds.has(signalId)) return "duplicate";
  requireOpen(decision.run, "takes no more signals");
  decision.emit({ type: "signalReceived", name, data, id: signalId });

  if (statusOf(decision.run) === RunStatus.WAITING_FOR_SIGNAL && !decision.run.yielded) {
    serveHandlers(decision);
    if (!decision.ended) stepOf(decision.run).advance(decision);
    refuseBrokenLimit(decision, "signal");
  }
  refuseOn(aboveCeiling("the bytes of one signal", CEILINGS.stateBytes, Buffer.byteLength(data)));
  const { signals } = decision.run.inbox;
  const bytes = signals.reduce((sum, pending) => sum + pending.bytes, 0);
  refuseOn(aboveCeiling("signals not yet taken", CEILINGS.pendingSignals, signals.length));
  refuseOn(aboveCeiling("the bytes of signals not yet taken", CEILINGS.pendingSignalBytes, bytes));
  return "stored";
}
