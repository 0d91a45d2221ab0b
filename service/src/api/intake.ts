import type { DescMethod } from "@bufbuild/protobuf";
import { Code, ConnectError } from "@connectrpc/connect";
import { WorkerService, WorkflowService } from "@weir/sdk/proto";
import type { Refusal } from "../engine/support/errors.js";
import { Shares } from "../runtime/replica.js";
import type { Admission } from "./admission.js";
import { tooMany } from "./semaphore.js";

const SLOW_AFTER_MS = 1000;
const SLOW_REQUESTS = 16;

const STARTS_RUNS = new Set<DescMethod>([WorkflowService.method.dispatch, WorkflowService.method.batch]);

export type OnRefusal = (method: DescMethod, error: ConnectError) => void;

function exhausted(refusal: Refusal): ConnectError {
  return new ConnectError(refusal.message, Code.ResourceExhausted);
}

/**
 * Refuses requests before they are decoded, which under a flood is most of what they cost, and bounds the bodies that
 * are still arriving. Nobody is authenticated yet, so nothing that a request does here can shut out a quick one.
 */
export class Intake {
  private readonly slowFromWorkers = new Shares(SLOW_REQUESTS);
  private readonly slowFromOthers = new Shares(SLOW_REQUESTS);
  private readonly busy: ConnectError;

  constructor(
    private readonly admission: Admission,
    private readonly onRefusal?: OnRefusal,
  ) {
    this.busy = exhausted(admission.dispatches.refusal);
  }

  /** The error to refuse a request with at once, if its namespace must start no more runs for now. */
  shed(method: DescMethod, namespace: string): ConnectError | undefined {
    if (
      !STARTS_RUNS.has(method) ||
      !this.admission.yields(namespace, method === WorkflowService.method.dispatch)
    )
      return undefined;
    this.onRefusal?.(method, this.busy);
    return this.busy;
  }

  /**
   * Call it when a request's headers have come, and the function that it returns when the body has come or the caller
   * has gone. Either may call `refuse`, as may a timer in between, but only once.
   */
  receive(
    method: DescMethod,
    namespace: string,
    refuse: (error: ConnectError) => void,
  ): (arrived: boolean) => void {
    const shed = this.shed(method, namespace);
    if (shed) {
      refuse(shed);
      return () => undefined;
    }
    let open = true;
    let slow: Shares | undefined;
    const timer = setTimeout(() => {
      const shares = method.parent === WorkerService ? this.slowFromWorkers : this.slowFromOthers;
      if (shares.hasRoom(namespace, 1, 0)) (slow = shares).add(namespace, 1, 0);
      else {
        const error = exhausted(tooMany("slow uploads"));
        open = false;
        this.onRefusal?.(method, error);
        refuse(error);
      }
    }, SLOW_AFTER_MS);
    return (arrived) => {
      if (!open) return;
      open = false;
      clearTimeout(timer);
      slow?.add(namespace, -1, 0);
      const late = arrived && this.shed(method, namespace);
      if (late) refuse(late);
    };
  }
}
