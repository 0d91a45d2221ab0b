import { Code, ConnectError } from "@connectrpc/connect";
import { BudgetExceededSchema, type CallError } from "@weir/sdk/proto";
import { Refusal, type RefusalKind } from "../engine/support/errors.js";
import { type Log, UnreadableRun } from "../runtime/replica.js";
import { StoreError, StoreRefusal } from "../store/store.js";
import { breachView } from "./views/run-view.js";

const CODES: Record<RefusalKind, Code> = {
  invalid: Code.InvalidArgument,
  "not-found": Code.NotFound,
  exists: Code.AlreadyExists,
  precondition: Code.FailedPrecondition,
  expired: Code.OutOfRange,
  unavailable: Code.Unavailable,
  overloaded: Code.ResourceExhausted,
};

/** The error of one call in a batch. A refusal costs no stack trace here, as a flood brings thousands a second. */
export function toCallError(error: unknown, log: Log): CallError {
  const $typeName = "weir.v1.CallError";
  if (error instanceof Refusal) {
    const budget = error.breach && breachView(error.breach);
    return { $typeName, code: CODES[error.kind], message: error.message, budget };
  }
  const { code, rawMessage: message } = toConnectError(error, log);
  return { $typeName, code, message };
}

/** The one map from errors to codes. What a caller should not see goes to the log. */
export function toConnectError(error: unknown, log: Log): ConnectError {
  if (error instanceof Refusal) {
    const details = error.breach && [{ desc: BudgetExceededSchema, value: breachView(error.breach) }];
    return new ConnectError(error.message, CODES[error.kind], undefined, details);
  }
  if (error instanceof StoreError) {
    log.debug({ reason: error.message }, "a call found the database unavailable");
    const what = error instanceof StoreRefusal ? `refuses the call: ${error.reason}` : "is unavailable";
    return new ConnectError(`the database ${what}; try again`, Code.Unavailable);
  }
  log.error({ err: error }, "a call failed");
  return error instanceof UnreadableRun
    ? new ConnectError(error.message, Code.DataLoss)
    : new ConnectError("the service failed; its log has the cause", Code.Internal);
}
