import { RunStatus } from "@weir/sdk/proto";
import { type Entity, listedStatusOf, owedBy } from "@weir/service/dist/engine/entity.js";
import type { Run } from "@weir/service/dist/engine/model/run.js";
import { laneOfOffer } from "@weir/service/dist/runtime/commit/lanes.js";
import type { Runtime } from "@weir/service/dist/runtime/runtime.js";
import { leastEpochOf } from "../../../../service/dist/engine/model/progress/dependencies.js";
import { FAR_MS, UNSERVED } from "../actors/workflows.js";
import type { Cluster } from "../world/cluster.js";
import type { World } from "../world/world.js";
import { overdue } from "./progress.js";
import type { Truth } from "./truth.js";

/** Whether the run has ended, or waits for something that will not come. */
function isParked(run: Entity, truth: Truth, nowMs: number): boolean {
  const { offers, wakeAtMs } = owedBy(run, nowMs);
  if (overdue(run, truth, nowMs)) return false;
  if (wakeAtMs !== undefined) return wakeAtMs > nowMs + FAR_MS / 2;
  return offers.length > 0
    ? offers.every(({ handler }) => handler === UNSERVED)
    : listedStatusOf(run) !== RunStatus.RUNNING;
}

function headerFlaw(run: Entity, position: number, truth: Truth, nowMs: number): string | undefined {
  const row = truth.tables.rowOf(run.id);
  const { offers, wakeAtMs } = owedBy(run, nowMs);
  if (row?.header.position !== position || row.header.status !== listedStatusOf(run)) return "lags behind";
  if (row.dueMs !== wakeAtMs) return `is due at ${String(row.dueMs)}, and not at ${String(wakeAtMs)}`;
  const lanes = row.lanes.join();
  return lanes === offers.map((offer) => laneOfOffer(run as Run, offer)).join()
    ? undefined
    : `has the lanes "${lanes}"`;
}

/** What a replica has in hand. It is private to the runtime, as nothing else has a use for it. */
function holdings(runtime: Runtime): number {
  const parts = runtime as unknown as {
    tracker: { size: number };
    matcher: { ready: { size: number } };
    turns: { idle: boolean };
  };
  return parts.tracker.size + parts.matcher.ready.size + Number(!parts.turns.idle);
}

/** Why the service is not yet at rest, if it is not: every run parked, at no cost, and nothing left over. */
export function unrest(world: World, truth: Truth, cluster: Cluster): string | undefined {
  const nowMs = world.databaseMs;
  const { reminders, waits, droppedBelow } = truth.tables;
  for (const { entity, position } of truth.entities()) {
    if (!isParked(entity, truth, nowMs)) return `run ${entity.id} could go on`;
    const flaw = headerFlaw(entity, position, truth, nowMs);
    if (flaw) return `the header of run ${entity.id} ${flaw}`;
  }
  // That of a tombstone stays until its journal goes.
  const reminder = [...reminders].find(([, { runId }]) => !truth.isDeleted(runId))?.[0];
  if (reminder) return `the reminder of commit ${reminder} is left over`;
  for (const { waiterId, epoch, home } of waits.values()) {
    // Edges without a home are for retention, and last as long as their run.
    if (!home || truth.account(waiterId).deleted) continue;
    // Nobody can know of a write that lands after its wait was cleared away. It wakes nobody, and does no harm.
    const straggled = !world.calm && epoch < (droppedBelow.get(waiterId) ?? 0);
    if (!straggled && epoch < leastEpochOf(truth.account(waiterId).run))
      return `edges of run ${waiterId} are left over`;
  }
  if ([...truth.tables.settings.keys()].some((id) => id.includes("limit change")))
    return "a change to a limit has not been passed on";
  const holder = cluster.replicas.find(({ runtime }) => holdings(runtime) > 0);
  return holder && `${holder.machine.name} still tracks a run`;
}
