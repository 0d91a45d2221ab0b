import type { Run as RunMessage } from "@weir/sdk/proto";
import type { Run } from "../../engine/run.js";
import type { Head } from "../../runtime/head.js";
import { hasEnded } from "../../runtime/followers.js";
import type { RunRef } from "../../runtime/jobs.js";
import type { Runtime } from "../../runtime/runtime.js";
import type { Admission } from "../admission.js";
import type { Plans } from "../plans.js";
import type { Call } from "../route.js";
import { runView } from "../views/run-view.js";

/** What handlers work with. */
export interface Services {
  readonly runtime: Runtime;
  readonly admission: Admission;
  readonly plans: Plans;
}

/** Acts on a run, and then holds the answer until the run has ended, for `waitMs` at most. */
export async function actAndHold<T extends { head: Head }>(
  { runtime, admission }: Services,
  call: Call,
  ref: RunRef,
  waitMs: number,
  act: () => Promise<T>,
): Promise<T> {
  if (waitMs === 0) return act();
  const leave = admission.followers.enter();
  const follower = runtime.followers.open(ref.address, call.cancellation, true);
  try {
    const acted = await act();
    return { ...acted, head: await follower.until(acted.head, hasEnded, waitMs) };
  } finally {
    follower.close();
    leave();
  }
}

/** A run's status with the usage of its tree, which takes a read of its own. */
export async function statusView({ runtime }: Services, run: Run, whole = true): Promise<RunMessage> {
  return runView(run, whole, await runtime.ledgers.treeUsage(run));
}
