import { RunStatus } from "@weir/sdk/proto";
import { owed } from "@weir/service/dist/engine/owed.js";
import { type Run, statusOf } from "@weir/service/dist/engine/run.js";
import { laneOfOffer } from "@weir/service/dist/runtime/head.js";
import type { Runtime } from "@weir/service/dist/runtime/runtime.js";
import { FAR_MS, UNSERVED } from "../actors/workflows.js";
import type { Cluster } from "../world/cluster.js";
import type { World } from "../world/world.js";
import type { Account, Ledger } from "./ledger.js";
import { overdue } from "./progress.js";

/** Whether the run has ended, or waits for something that will not come. */
function isParked(run: Run, ledger: Ledger, nowMs: number): boolean {
  const { offers, wakeAtMs } = owed(run, nowMs);
  if (overdue(run, ledger, nowMs)) return false;
  if (wakeAtMs !== undefined) return wakeAtMs > nowMs + FAR_MS / 2;
  return offers.length > 0
    ? offers.every(({ handler }) => handler === UNSERVED)
    : statusOf(run) !== RunStatus.RUNNING;
}

function headerFlaw({ run, versions }: Account, ledger: Ledger, nowMs: number): string | undefined {
  const row = ledger.tables.rowOf(run.id);
  const { offers, wakeAtMs } = owed(run, nowMs);
  if (row?.header.position !== versions.length - 1 || row.header.status !== statusOf(run))
    return "lags behind";
  if (row.dueMs !== wakeAtMs) return `is due at ${String(row.dueMs)}, and not at ${String(wakeAtMs)}`;
  const lanes = row.lanes.join();
  return lanes === offers.map((offer) => laneOfOffer(run, offer)).join()
    ? undefined
    : `has the lanes "${lanes}"`;
}

/** What a replica has in hand. It is private to the runtime, as nothing else has a use for it. */
function holdings(runtime: Runtime): number {
  const parts = runtime as unknown as { keeper: { size: number }; matcher: { ready: { size: number } } };
  return parts.keeper.size + parts.matcher.ready.size + Number(!runtime.runs.idle);
}

/** Why the service is not yet at rest, if it is not: every run parked, at no cost, and nothing left over. */
export function unrest(world: World, ledger: Ledger, cluster: Cluster): string | undefined {
  const nowMs = world.databaseMs;
  const { marks, waits, droppedBelow } = ledger.tables;
  const accounts = [...ledger.accounts.values()].filter(({ deleted }) => !deleted);
  for (const { run } of accounts) if (!isParked(run, ledger, nowMs)) return `run ${run.id} could go on`;
  for (const account of accounts) {
    const flaw = headerFlaw(account, ledger, nowMs);
    if (flaw) return `the header of run ${account.run.id} ${flaw}`;
  }
  // That of a tombstone stays until its journal goes.
  const mark = [...marks].find(([, { runId }]) => !ledger.account(runId).deleted)?.[0];
  if (mark) return `the mark of commit ${mark} is left over`;
  for (const { waiterId, epoch, home } of waits.values()) {
    // Edges without a home are for retention, and last as long as their run.
    if (!home || ledger.account(waiterId).deleted) continue;
    // Nobody can know of a write that lands after its wait was cleared away. It wakes nobody, and does no harm.
    const straggled = !world.calm && epoch < (droppedBelow.get(waiterId) ?? 0);
    if (!straggled && ledger.account(waiterId).run.wait?.epoch !== epoch)
      return `edges of run ${waiterId} are left over`;
  }
  if ([...ledger.tables.settings.keys()].some((id) => id.includes("limit change")))
    return "a change to a limit has not been passed on";
  const holder = cluster.replicas.find(({ runtime }) => holdings(runtime) > 0);
  return holder && `${holder.machine.name} still has a run in its care`;
}
