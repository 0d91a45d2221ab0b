import type { Run as RunMessage } from "@weir/sdk/proto";
import type { Run } from "../../engine/run.js";
import type { Head } from "../../runtime/head.js";
import { hasEnded } from "../../runtime/followers.js";
import { type RunRef, unknownRun } from "../../runtime/jobs.js";
import type { Runtime } from "../../runtime/runtime.js";
import type { Admission } from "../admission.js";
import type { Plans } from "../plans.js";
import type { Call } from "../route.js";
import { namespaceOf } from "../validate.js";
import { fittedView } from "./messages.js";

/** What handlers work with. */
export interface Services {
  readonly runtime: Runtime;
  readonly admission: Admission;
  readonly plans: Plans;
}

export async function readRun({ runtime, admission }: Services, call: Call, ref: RunRef): Promise<Head> {
  const head = await admission.run(admission.commands.of(namespaceOf(call)), 0, () => runtime.runs.read(ref));
  if (!head) throw unknownRun(ref);
  return head;
}

/**
 * Acts on a run, and then holds the answer until the run has ended, for `waitMs` at most. With no room to keep the
 * run's state meanwhile it answers at once, since what it did cannot be refused any more.
 */
export async function actAndHold<T extends { head: Head }>(
  { runtime, admission }: Services,
  call: Call,
  ref: RunRef,
  waitMs: number,
  act: () => Promise<T>,
): Promise<T> {
  if (waitMs === 0) return act();
  const namespace = namespaceOf(call);
  const leave = admission.followers.of(namespace).enter();
  const follower = runtime.followers.open(ref.address, call.cancellation, true);
  try {
    const acted = await act();
    const { bytes } = acted.head.run.state;
    if (!admission.followers.hasRoom(namespace, 0, bytes)) return acted;
    const letGo = admission.followers.of(namespace).enter(0, bytes);
    return { ...acted, head: await follower.until(acted.head, hasEnded, waitMs).finally(letGo) };
  } finally {
    follower.close();
    leave();
  }
}

/** A run's status with the usage of its tree, which takes a read of its own. */
export async function statusView({ runtime }: Services, run: Run, whole = true): Promise<RunMessage> {
  return fittedView(run, whole, await runtime.ledgers.treeUsage(run));
}
