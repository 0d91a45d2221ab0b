import { FailureReason, WaitMode } from "@weir/sdk/proto";
import { storeStep } from "../handlers/ending.js";
import { type Member, membersOf, objectOf } from "../json/text.js";
import type { Decision } from "../model/decision.js";
import { DependencyPlan } from "../model/plan.js";
import {
  addressOfMember,
  type DependencyWait,
  planOfWait,
  type Sighting,
  waitAt,
  waitsOf,
  waitsWithoutBound,
  waitVerdict,
  withSightings,
} from "../model/progress/dependencies.js";
import { cancelling } from "../model/progress/handler-events.js";
import { handlersOf } from "../model/progress/handlers.js";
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

  private readonly plan: DependencyPlan | undefined;

  constructor(run: Run, wait = run.progress.wait) {
    this.plan = wait && planOfWait(run, wait);
  }

  /** Once true, the state cannot fit, and further states are pointless. */
  get overflowing(): boolean {
    return this.length > 2 * CEILINGS.stateBytes;
  }

  add(id: string, state: string): void {
    const members: readonly Member[] = this.plan?.resultKey ? [[id, state]] : membersOf(state);
    for (const [key, json] of members) {
      this.length += json.length - (this.collected.get(key)?.length ?? -key.length);
      this.collected.set(key, json);
    }
  }

  members(): Member[] {
    const { resultKey, keyedById } = this.plan ?? {};
    if (!resultKey) return [...this.collected];
    return [[resultKey, keyedById ? objectOf(this.collected) : [...this.collected.values()].join()]];
  }
}

/** The dependency's highest sequence wins, so news may come late, twice or out of order. */
function newer(wait: DependencyWait, sightings: readonly Sighting[]): Sighting[] {
  return sightings.filter(({ id, sequence }) => sequence > (wait.members.get(id)?.sequence ?? Infinity));
}

/** The runs whose states the wait takes, in the list's order, if these sightings satisfy it. */
export function winnersOf(
  run: Run,
  open: DependencyWait,
  sightings: readonly Sighting[],
): string[] | undefined {
  const wait = withSightings(open, newer(open, sightings));
  if (waitVerdict(run, wait) !== "met") return undefined;
  const completed = wait.ids.filter((id) => wait.members.get(id)?.outcome === "completed");
  return planOfWait(run, wait)?.quorum.mode === WaitMode.ANY ? completed.slice(0, 1) : completed;
}

function epochIn({ stepId, epoch }: DependencyWait): number | undefined {
  return stepId === undefined ? undefined : epoch;
}

function record(decision: Decision, wait: DependencyWait, seen: readonly Sighting[]): void {
  const sightings = newer(wait, seen);
  if (sightings.length > 0) decision.emit({ type: "dependenciesChanged", sightings, epoch: epochIn(wait) });
}

export function news(decision: Decision, { sighting, key = "" }: News): void {
  for (const wait of waitsOf(decision.run))
    record(decision, wait, [planOfWait(decision.run, wait)?.byKey ? { ...sighting, id: key } : sighting]);
}

/** A handler's wait fails only its own step. */
function failWait(decision: Decision, { stepId = "" }: DependencyWait, failure: Failure): void {
  const step = handlersOf(decision.run).waits.get(stepId);
  if (!step) return void decision.fail(failure);
  if (failure.reason === FailureReason.DEADLOCK) decision.emitAll(cancelling(decision.run, [stepId]));
  storeStep(decision, step, { failure });
}

function complete(decision: Decision, wait: DependencyWait, harvest: Harvest): void {
  const { run } = decision;
  const step = handlersOf(run).waits.get(wait.stepId ?? "");
  if (step) return storeStep(decision, step, { output: harvest.members()[0]?.[1] ?? "{}" });
  decision.completeStep(harvest.members());
  if (!stepOf(run).dependencies?.cancelRemaining || decision.run.usage.transitions === run.usage.transitions)
    return;
  const remaining = wait.ids.filter((id) => wait.members.get(id)?.outcome === "active");
  if (remaining.length === 0 || run.family.children.size === 0) return;
  const ids = remaining.map((id) => addressOfMember(run, wait, id));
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
  const open = waitAt(decision.run, epoch);
  if (!open || decision.run.paused) return;
  if (missingIds.length > 0) return failWait(decision, open, unknownRuns(missingIds));
  record(decision, open, sightings);
  const wait = waitAt(decision.run, epoch) ?? open;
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
    failWait(decision, wait, { reason: FailureReason.DEPENDENCY_FAILED, message, dependencyIds });
  } else if (cycle && waitVerdict(decision.run, wait) === "open" && waitsWithoutBound(decision.run)) {
    failWait(decision, wait, deadlock(cycle));
  } else if (!wait.registered || checkedSetbacks > wait.checkedSetbacks) {
    decision.emit({
      type: "waitRegistered",
      note: true,
      checkedSetbacks: checkedSetbacks || undefined,
      epoch: epochIn(wait),
    });
  }
}
