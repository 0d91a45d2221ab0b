import { RunStatus } from "@weir/sdk/proto";
import { reviveWork, revokeLeases, workAppliers } from "./apply-work.js";
import { type Event, type EventOf, isPublic } from "./events.js";
import { State } from "./json/state.js";
import { membersOf } from "./json/text.js";
import type { DependencyWait, Draft, End, Run, Sighting } from "./run.js";
import { treeOf } from "./tree.js";
import { readOutput } from "./work.js";

export type Appliers = {
  [Type in Event["type"]]: (run: Draft, event: EventOf<Type>, timeMs: number) => void;
};

/** The one way for a run to end. A start in progress is left alone: its runs are still owed. */
function end(run: Draft, how: End): void {
  revokeLeases(run);
  run.wait = undefined;
  run.end = how;
  run.newsSequence = run.sequence;
}

function openWait(run: Run): DependencyWait {
  if (!run.wait) throw new Error(`run ${run.id} has a wait's event outside a wait`);
  return run.wait;
}

export function withSightings(wait: DependencyWait, sightings: readonly Sighting[]): DependencyWait {
  const members = wait.members.clone();
  const counts = { active: 0, completed: wait.completed, failed: wait.failed };
  for (const sighting of sightings) {
    counts[members.get(sighting.id)?.outcome ?? "active"]--;
    counts[sighting.outcome]++;
    members.set(sighting.id, sighting);
  }
  return { ...wait, members, completed: counts.completed, failed: counts.failed };
}

const appliers: Appliers = {
  ...workAppliers,

  runDispatched(run, { input, limits }) {
    run.state = State.of(input);
    run.limits = limits;
  },

  runCompleted(run, _event, timeMs) {
    end(run, { status: RunStatus.COMPLETED, timeMs });
  },

  runFailed(run, { failure }, timeMs) {
    end(run, { status: RunStatus.FAILED, timeMs, failure });
  },

  runCancelled(run, { reason }, timeMs) {
    end(run, { status: RunStatus.CANCELLED, timeMs, cancelReason: reason });
    run.work = undefined;
  },

  runRetried(run, { keepsFailures = false }) {
    reviveWork(run, keepsFailures);
    run.end = undefined;
    run.newsSequence = run.sequence;
  },

  budgetChanged(run, { limits }) {
    run.limits = limits;
  },

  stepStarted(run, { index }) {
    run.stepIndex = index;
    run.visit = run.sequence;
  },

  stepCompleted(run, { merged, signals }) {
    const held = run.work?.held;
    if (held) run.state = run.state.with(readOutput(held.output).members);
    if (merged) run.state = run.state.with(membersOf(merged));
    if (signals) run.signals = run.signals.filter(({ sequence }) => !signals.includes(sequence));
    revokeLeases(run);
    run.transitions++;
    run.work = run.wait = run.start = run.wakeAtMs = undefined;
  },

  signalReceived(run, { name, data, id }) {
    run.signals = [...run.signals, { sequence: run.sequence, name, data, bytes: Buffer.byteLength(data) }];
    if (id) run.signalIds = run.signalIds.with(id, true, true);
  },

  workflowsStarted(run, { ids, group }) {
    run.startedRuns += ids.length;
    run.start = { ids, created: ids.length === 0 };
    if (group) run.groups = run.groups.with(group, ids, true);
  },

  childrenCreated(run) {
    run.start = run.start && { ...run.start, created: true };
  },

  waitOpened(run, { ids }) {
    const members = treeOf(ids.map((id): [string, Sighting] => [id, { id, sequence: 0, outcome: "active" }]));
    run.wait = { epoch: run.sequence, ids, members, completed: 0, failed: 0, registered: false };
    run.hasWaited = true;
  },

  waitRegistered(run) {
    run.wait = { ...openWait(run), registered: true };
  },

  dependenciesChanged(run, { sightings }) {
    run.wait = withSightings(openWait(run), sightings);
  },

  delayOpened(run, { wakeAtMs }) {
    run.wakeAtMs = wakeAtMs;
  },
};

/** Folds one event into a run. It decides nothing, so a stored history always replays to the same run. */
export function apply(run: Run, event: Event, timeMs: number): Run {
  const draft: Draft = { ...run };
  if (isPublic(event)) draft.sequence++;
  (appliers[event.type] as (run: Draft, event: Event, timeMs: number) => void)(draft, event, timeMs);
  return draft;
}
