import { RunStatus } from "@weir/sdk/proto";
import { addressOf, keyAddress } from "../../support/ids.js";
import { type Tree, treeOf } from "../../support/tree.js";
import type { Appliers } from "../applier.js";
import { verdictOf } from "../quorum.js";
import { type Run, stepOf } from "../run.js";
import { setProgress } from "./progress.js";

export type Outcome = "active" | "completed" | "failed";

/** How a dependency stood at one point of its own history. */
export interface Sighting {
  /** What the wait calls it: its id, or its key. */
  readonly id: string;
  readonly sequence: number;
  readonly outcome: Outcome;
}

export interface DependencyWait {
  /** Grows with every wait that the run opens, retries included. It names the wait's edges. */
  readonly epoch: number;
  readonly ids: readonly string[];
  readonly members: Tree<string, Sighting>;
  readonly completed: number;
  readonly failed: number;
  /** How often a dependency failed or was retried, either of which may close a deadlock, and how many of those times were checked. */
  readonly setbacks: number;
  readonly checkedSetbacks: number;
  /** The edges are stored, and the dependencies were read after that. */
  readonly registered: boolean;
}

function openWait(run: Run): DependencyWait {
  if (!run.progress.wait) throw new Error(`run ${run.id} has a wait's event outside a wait`);
  return run.progress.wait;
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

export function waitVerdict(run: Run, wait: DependencyWait): ReturnType<typeof verdictOf> {
  const quorum = stepOf(run).dependencies?.quorum;
  return quorum ? verdictOf(quorum, wait.ids.length, wait.completed, wait.failed) : "open";
}

export function sightingOf(run: Run): Sighting {
  const ended = run.end?.status === RunStatus.COMPLETED ? "completed" : "failed";
  return { id: run.id, sequence: run.newsSequence, outcome: run.end ? ended : "active" };
}

export type DependencyEvent =
  | { type: "waitOpened"; note: true; ids: readonly string[] }
  | { type: "waitRegistered"; note: true; checkedSetbacks?: number }
  | { type: "dependenciesChanged"; sightings: readonly Sighting[] };

export const dependencyAppliers: Appliers<DependencyEvent> = {
  waitOpened(run, { ids }) {
    const members = treeOf(ids.map((id): [string, Sighting] => [id, { id, sequence: 0, outcome: "active" }]));
    const counts = { completed: 0, failed: 0, setbacks: 0, checkedSetbacks: 0 };
    setProgress(run, { wait: { epoch: run.sequence, ids, members, ...counts, registered: false } });
    run.family = { ...run.family, hasWaited: true };
  },

  waitRegistered(run, { checkedSetbacks = 0 }) {
    setProgress(run, { wait: { ...openWait(run), registered: true, checkedSetbacks } });
  },

  dependenciesChanged(run, { sightings }) {
    setProgress(run, { wait: withSightings(openWait(run), sightings) });
  },
};

/** Where the run that a wait names, by its id or its key, is or will be. */
export function addressOfMember(run: Run, member: string): string {
  return stepOf(run).dependencies?.byKey ? keyAddress(run.origin.namespace, member) : addressOf(member);
}
