import type { Appliers } from "./apply.js";
import type { DependencyWait, Run, Sighting } from "./run.js";
import { treeOf } from "./tree.js";

function openWait(run: Run): DependencyWait {
  if (!run.wait) throw new Error(`run ${run.id} has a wait's event outside a wait`);
  return run.wait;
}

export function withSightings(wait: DependencyWait, sightings: readonly Sighting[]): DependencyWait {
  const members = wait.members.clone();
  const counts = { active: 0, completed: wait.completed, failed: wait.failed };
  let { setbacks } = wait;
  for (const sighting of sightings) {
    if (sighting.outcome !== "completed") setbacks++;
    counts[members.get(sighting.id)?.outcome ?? "active"]--;
    counts[sighting.outcome]++;
    members.set(sighting.id, sighting);
  }
  return { ...wait, members, completed: counts.completed, failed: counts.failed, setbacks };
}

/** The events of starting, cancelling and waiting for other runs. */
export const otherRunsAppliers = {
  keysSought(run): void {
    run.keyHolders = {};
  },

  keysFound(run, { found }): void {
    run.keyHolders = { found };
  },

  workflowsStarted(run, { ids, group, joined = 0 }, timeMs): void {
    run.startedRuns += ids.length - joined;
    run.start = { sequence: run.sequence, timeMs, ids, group, created: ids.length === joined };
    run.keyHolders = undefined;
    if (group) run.groups = run.groups.with(group, ids, true);
    if (ids.length > joined) run.children = run.children.with(run.sequence, ids, true);
  },

  childrenCreated(run, { replaced }): void {
    if (!run.start) return;
    const actual = new Map(replaced);
    const ids = replaced ? run.start.ids.map((id) => actual.get(id) ?? id) : run.start.ids;
    run.startedRuns -= actual.size;
    run.start = { ...run.start, ids, created: true };
    if (run.start.group) run.groups = run.groups.with(run.start.group, ids, true);
  },

  cancelsOwed(run, { ids, reason, cascade, abandons, undoKey }): void {
    run.cancels = [...run.cancels, { serial: ++run.serial, ids, reason, cascade, undoKey }];
    if (abandons && run.start) run.start = { ...run.start, abandoned: true };
    if (!ids) run.cascadedAt = run.children.maxKey() ?? 0;
  },

  cancelsSent(run): void {
    run.cancels = run.cancels.slice(1);
  },

  waitOpened(run, { ids }): void {
    const members = treeOf(ids.map((id): [string, Sighting] => [id, { id, sequence: 0, outcome: "active" }]));
    run.wait = {
      epoch: run.sequence,
      ids,
      members,
      completed: 0,
      failed: 0,
      setbacks: 0,
      checkedSetbacks: 0,
      registered: false,
    };
    run.hasWaited = true;
  },

  waitRegistered(run, { checkedSetbacks = 0 }): void {
    run.wait = { ...openWait(run), registered: true, checkedSetbacks };
  },

  dependenciesChanged(run, { sightings }): void {
    run.wait = withSightings(openWait(run), sightings);
  },
} satisfies Partial<Appliers>;
