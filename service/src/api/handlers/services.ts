import type { Run as RunMessage } from "@weir/sdk/proto";
import type { Run } from "../../engine/run.js";
import type { Runtime } from "../../runtime/runtime.js";
import type { Admission } from "../admission.js";
import type { Plans } from "../plans.js";
import type { HeldRequests } from "./held-requests.js";
import { fittedView } from "./messages.js";

/** What handlers work with. */
export interface Services {
  readonly runtime: Runtime;
  readonly admission: Admission;
  readonly plans: Plans;
  readonly requests: HeldRequests;
}

/** A run's status with the usage of its tree, which takes a read of its own. */
export async function statusView({ runtime }: Services, run: Run, whole = true): Promise<RunMessage> {
  return fittedView(run, whole, await runtime.ledgers.treeUsage(run));
}
