import type { DescMethod, Message } from "@bufbuild/protobuf";
import type { Run as RunMessage } from "@weir/sdk/proto";
import type { Run } from "../../engine/model/run.js";
import type { Runtime } from "../../runtime/replica.js";
import type { Admission } from "../admission.js";
import type { Plans } from "../plans.js";
import type { Call } from "../route.js";
import type { HeldRequests } from "./held-requests.js";
import { fittedView } from "./messages.js";

/** What handlers work with. */
export interface Services {
  readonly runtime: Runtime;
  readonly admission: Admission;
  readonly plans: Plans;
  readonly requests: HeldRequests;
  /** Checks a request and gives it to its handler, which returns a promise or a stream. */
  invoke(method: DescMethod, request: Message, call: Call): unknown;
}

/** A run's status with the usage of its tree, which takes a read of its own. */
export async function statusView({ runtime }: Services, run: Run, whole = true): Promise<RunMessage> {
  return fittedView(run, whole, await runtime.ledgers.treeUsage(run));
}
