import { FailureReason, WaitMode } from "@weir/sdk/proto";
import { type Member, membersOf, objectOf } from "../json/text.js";
import type { Decision } from "../model/decision.js";
import {
  addressOfMember,
  type DependencyWait,
  type Sighting,
  waitVerdict,
  withSightings,
} from "../model/progress/dependencies.js";
import { type Failure, type Run, stepOf } from "../model/run.js";
import { unknownRuns } from "../steps/wait-for-runs.js";
import { CEILINGS } from "../support/ceilings.js";
import { clip } from "../support/errors.js";

/** A dependency ended or was retried. News never ends a wait; it makes a look owed. */
export interface News {
  readonly kind: "news";
  readonly sighting: Sighting;
  readonly key?: string | undefined;
}

/** The dependencies, read after the wait's edges were stored. */
export interface Look {
  readonly kind: "look";
  readonly epoch: number;
  /** In the list's order. Runs already known to have completed may be left out. */
  readonly sightings: readonly Sighting[];
  readonly missingIds: readonly string[];
  /** Set if enough had completed. */
  readonly harvest?: Harvest;
  /** The deadlock that the run is in, if any, judged after this many setbacks. */
  readonly cycle?: readonly string[] | undefined;
  readonly checkedSetbacks?: number;
  /** Why one of the failed dependencies failed. */
  readonly cause?: string | undefined;
}

/** Collects the winners' states one at a time, keeping no more than could ever be merged. */
export class Harvest {
  private readonly collected = new Map<string, string>();
  private length = 0;

  constructor(private readonly run: Run) {}

  /** Once true, the state cannot fit, and further states are pointless. */
  get overflowing(): boolean {
    return this.length > 2 * CEILINGS.stateBytes;
  }

  add(id: string, state: string): void {
    const members: readonly Member[] = stepOf(this.run).dependencies?.resultKey
      ? [[id, state]]
      : membersOf(state);
    for (const [key, json] of members) {
      this.length += json.length - (this.collected.get(key)?.length ?? -key.length);
      this.collected.set(key, json);
    }
  }

  members(): Member[] {
    const { resultKey, keyedById } = stepOf(this.run).dependencies ?? {};
    if (!resultKey) return [...this.collected];
    return [[resultKey, keyedById ? objectOf(this.collected) : [...this.collected.values()].join()]];
  }
}

/** The dependency's highest sequence wins, so news may come late, twice or out of order. */
function newer(wait: DependencyWait, sightings: readonly Sighting[]): Sighting[] {
  return sightings.filter(({ id, sequence }) => sequence > (wait.members.get(id)?.sequence ?? Infinity));
}

/** The runs whose states the wait takes, in the list's order, if these sightings satisfy it. */
export function winnersOf(run: Run, sightings: readonly Sighting[]): string[] | undefined {
  const wait = run.progress.wait && withSightings(run.progress.wait, newer(run.progress.wait, sightings));
  if (!wait || waitVerdict(run, wait) !== "met") return undefined;
  const completed = wait.ids.filter((id) => wait.members.get(id)?.outcome === "completed");
  return stepOf(run).dependencies?.quorum.mode === WaitMode.ANY ? completed.slice(0, 1) : completed;
}

function record(decision: Decision, seen: readonly Sighting[]): void {
  const sightings = decision.run.progress.wait ? newer(decision.run.progress.wait, seen) : [];
  if (sightings.length > 0) decision.emit({ type: "dependenciesChanged", sightings });
}

export function news(decision: Decision, { sighting, key = "" }: News): void {
  record(decision, [stepOf(decision.run).dependencies?.byKey ? { ...sighting, id: key } : sighting]);
}

function complete(decision: Decision, wait: DependencyWait, harvest: Harvest): void {
  const { run } = decision;
  decision.completeStep(harvest.members());
  if (!stepOf(run).dependencies?.cancelRemaining || decision.run.usage.transitions === run.usage.transitions)
    return;
  const remaining = wait.ids.filter((id) => wait.members.get(id)?.outcome === "active");
  if (remaining.length === 0 || run.family.children.size === 0) return;
  const ids = remaining.map((id) => addressOfMember(run, id));
  decision.emit({
    type: "cancelsOwed",
    note: true,
    ids,
    reason: "its parent no longer waits for it",
    cascade: true,
  });
}

function deadlock(cycle: readonly string[]): Failure {
  const path = cycle.length > 12 ? [...cycle.slice(0, 10), "…", ...cycle.slice(-1)] : cycle;
  const message = `the wait can never end, because runs wait for each other: ${path.join(" → ")}`;
  return { reason: FailureReason.DEADLOCK, message, cycle, dependencyIds: cycle.slice(1, 2) };
}

export function look(decision: Decision, command: Look): void {
  const { epoch, sightings, missingIds, harvest, cycle, cause, checkedSetbacks = 0 } = command;
  if (decision.run.progress.wait?.epoch !== epoch || decision.run.paused) return;
  if (missingIds.length > 0) {
    decision.fail(unknownRuns(missingIds));
    return;
  }
  record(decision, sightings);
  const { wait } = decision.run.progress;
  if (harvest) {
    complete(decision, wait, harvest);
    return;
  }
  // Only a failure that this look saw for itself counts: one known from news may since have been retried.
  const dependencyIds = sightings
    .filter(({ id, outcome }) => outcome === "failed" && wait.members.get(id)?.outcome === "failed")
    .map(({ id }) => id);
  if (waitVerdict(decision.run, { ...wait, failed: dependencyIds.length }) === "missed") {
    const named = dependencyIds.slice(0, 5).join(", ") + (dependencyIds.length > 5 ? ", …" : "");
    const tally = `${String(dependencyIds.length)} of ${String(wait.ids.length)} dependencies`;
    const message = `${tally} failed or were cancelled: ${named}${cause ? `; one with: ${clip(cause, 300)}` : ""}`;
    decision.fail({ reason: FailureReason.DEPENDENCY_FAILED, message, dependencyIds });
  } else if (cycle && waitVerdict(decision.run, wait) === "open") {
    decision.fail(deadlock(cycle));
  } else if (!wait.registered || checkedSetbacks > wait.checkedSetbacks) {
    decision.emit({
      type: "waitRegistered",
      note: true,
      checkedSetbacks: checkedSetbacks || undefined,
    });
  }
}
