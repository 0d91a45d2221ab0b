import { RunStatus } from "@weir/sdk/proto";
import { addressOf, keyAddress } from "../../support/ids.js";
import { type Tree, treeOf } from "../../support/tree.js";
import type { Appliers } from "../applier.js";
import { DependencyPlan } from "../plan.js";
import { verdictOf } from "../quorum.js";
import { Draft, type Run, stepOf } from "../run.js";
import { firstWaitAt, handlersOf, NO_HANDLERS, PLACE, setHandlers } from "./handlers.js";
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
  /** Set for a handler's wait. Any other has the plan of its step. */
  readonly plan?: DependencyPlan;
  readonly stepId?: string;
}

export function newWait(epoch: number, ids: readonly string[]): DependencyWait {
  const members = treeOf(ids.map((id): [string, Sighting] => [id, { id, sequence: 0, outcome: "active" }]));
  return { epoch, ids, members, completed: 0, failed: 0, setbacks: 0, checkedSetbacks: 0, registered: false };
}

const NO_WAITS: readonly DependencyWait[] = [];

/** That of the run's step, or those of its handlers. */
export function waitsOf({ progress: { wait, handlers } }: Run): readonly DependencyWait[] {
  return wait ? [wait] : handlers?.runWaits.size ? handlers.runWaits.valuesArray() : NO_WAITS;
}

export function waitAt({ progress: { wait, handlers } }: Run, epoch: number): DependencyWait | undefined {
  return wait?.epoch === epoch ? wait : handlers?.runWaits.get(epoch);
}

export function planOfWait(run: Run, wait: DependencyWait): DependencyPlan | undefined {
  return wait.plan ?? stepOf(run).dependencies;
}

/** An event names the epoch only of a handler's wait. */
function changeWait(
  run: Draft,
  epoch: number | undefined,
  change: (wait: DependencyWait) => DependencyWait,
): void {
  const wait = epoch === undefined ? run.progress.wait : waitAt(run, epoch);
  if (!wait) throw new Error(`run ${run.id} has a wait's event outside a wait`);
  if (epoch === undefined) setProgress(run, { wait: change(wait) });
  else setHandlers(run, { runWaits: handlersOf(run).runWaits.with(epoch, change(wait), true) });
}

/** No wait that the run has, or will have, is of an earlier epoch. */
export function leastEpochOf(run: Run): number {
  const { wait, handlers = NO_HANDLERS } = run.progress;
  const epochs = [PLACE.childToStart, PLACE.runs].map(
    (place) => firstWaitAt(handlers, place)?.sequence ?? Infinity,
  );
  return Math.min(wait?.epoch ?? run.sequence + 1, ...epochs);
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
  const quorum = planOfWait(run, wait)?.quorum;
  return quorum ? verdictOf(quorum, wait.ids.length, wait.completed, wait.failed) : "open";
}

export function sightingOf(run: Run): Sighting {
  const ended = run.end?.status === RunStatus.COMPLETED ? "completed" : "failed";
  return { id: run.id, sequence: run.newsSequence, outcome: run.end ? ended : "active" };
}

export type DependencyEvent =
  | { type: "waitOpened"; note: true; ids: readonly string[] }
  | { type: "waitRegistered"; note: true; checkedSetbacks?: number; epoch?: number }
  | { type: "dependenciesChanged"; sightings: readonly Sighting[]; epoch?: number };

export const dependencyAppliers: Appliers<DependencyEvent> = {
  waitOpened(run, { ids }) {
    setProgress(run, { wait: newWait(run.sequence, ids) });
    run.family = { ...run.family, hasWaited: true };
  },
  waitRegistered(run, { checkedSetbacks = 0, epoch }) {
    changeWait(run, epoch, (wait) => ({ ...wait, registered: true, checkedSetbacks }));
  },
  dependenciesChanged(run, { sightings, epoch }) {
    changeWait(run, epoch, (wait) => withSightings(wait, sightings));
  },
};

/** Where the run that a wait names, by its id or its key, is or will be. */
export function addressOfMember(run: Run, wait: DependencyWait, member: string): string {
  return planOfWait(run, wait)?.byKey ? keyAddress(run.origin.namespace, member) : addressOf(member);
}

/** Whether only its dependencies can end the run's wait. */
export function waitsWithoutBound(run: Run): boolean {
  return (
    (run.progress.wait !== undefined || run.progress.handlers?.blocked === true) &&
    run.progress.entered?.timeoutAtMs === undefined &&
    run.deadlineMs === undefined
  );
}
