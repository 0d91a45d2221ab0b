import { type FailureReason, RunStatus } from "@weir/sdk/proto";
import type { Breach } from "./errors.js";
import { State } from "./json/state.js";
import type { Limits } from "./limits.js";
import type { Plan, Step } from "./plan.js";
import { type Tree, treeOf } from "./tree.js";
import type { Work } from "./work.js";

export interface Failure {
  readonly reason: FailureReason;
  readonly message: string;
  readonly breach?: Breach;
  readonly dependencyIds?: readonly string[];
}

/** The definition that a reference to a registered workflow stood for when the run was dispatched. */
export interface Pin {
  readonly name: string;
  readonly version: string;
  readonly hash: string;
  readonly maxStateBytes?: number;
}

/** What is settled at dispatch and never changes. */
export interface Origin {
  readonly namespace: string;
  /** Orders runs by age. No two runs from one replica share it. */
  readonly createdUs: number;
  readonly labels: readonly (readonly [string, string])[];
  readonly pins: readonly Pin[];
  readonly key?: string;
  /** Of the input's canonical form. Only a run with a key needs one. */
  readonly inputHash?: string;
  readonly parent?: { readonly id: string; readonly rootId: string; readonly generation: number };
}

export interface Signal {
  readonly sequence: number;
  readonly name: string;
  readonly data: string;
  readonly bytes: number;
}

export type Outcome = "active" | "completed" | "failed";

/** How a dependency stood at one point of its own history. */
export interface Sighting {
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
  /** The edges are stored, and the dependencies were read after that. */
  readonly registered: boolean;
}

export interface End {
  readonly status: RunStatus.COMPLETED | RunStatus.FAILED | RunStatus.CANCELLED;
  readonly timeMs: number;
  readonly failure?: Failure;
  readonly cancelReason?: string;
}

/** The fold of a run's events. Immutable, so a decision that is not committed is simply dropped. */
export interface Run {
  readonly id: string;
  readonly plan: Plan;
  readonly origin: Origin;
  /** Of the last public event. */
  readonly sequence: number;
  readonly state: State;
  readonly limits: Limits;
  readonly transitions: number;
  readonly costUnits: number;
  readonly startedRuns: number;
  readonly end: End | undefined;
  /** The sequence of the last end or retry, which waiters must hear of; 0 if there was none. */
  readonly newsSequence: number;
  readonly signals: readonly Signal[];
  readonly signalIds: Tree<string, true>;
  readonly groups: Tree<string, readonly string[]>;
  /** The sequences of the leases that ended without a result. */
  readonly lostLeases: Tree<number, true>;
  /** Whether the run ever waited for runs, and so may have edges to clear away. */
  readonly hasWaited: boolean;

  readonly stepIndex: number;
  /** The sequence at which this visit of the step began. The fields below last for one visit. */
  readonly visit: number;
  readonly work: Work | undefined;
  readonly wait: DependencyWait | undefined;
  readonly start: { readonly ids: readonly string[]; readonly created: boolean } | undefined;
  readonly wakeAtMs: number | undefined;
}

/** A run that `apply` is still filling in. */
export type Draft = { -readonly [Field in keyof Run]: Run[Field] };

const NO_IDS = treeOf<string, true>();
const NO_GROUPS = treeOf<string, readonly string[]>();
const NO_LEASES = treeOf<number, true>();

/** A run before its first event. */
export function blankRun(id: string, plan: Plan, origin: Origin): Run {
  return {
    id,
    plan,
    origin,
    sequence: 0,
    state: State.EMPTY,
    limits: {},
    transitions: 0,
    costUnits: 0,
    startedRuns: 0,
    end: undefined,
    newsSequence: 0,
    signals: [],
    signalIds: NO_IDS,
    groups: NO_GROUPS,
    lostLeases: NO_LEASES,
    hasWaited: false,
    stepIndex: 0,
    visit: 0,
    work: undefined,
    wait: undefined,
    start: undefined,
    wakeAtMs: undefined,
  };
}

export function stepOf(run: Run): Step {
  const step = run.plan.steps[run.stepIndex];
  if (!step) throw new Error(`run ${run.id} is at step ${String(run.stepIndex)}, which its workflow lacks`);
  return step;
}

export function statusOf(run: Run): RunStatus {
  return run.end?.status ?? stepOf(run).status;
}

/** Completed or cancelled: nothing that a caller can see will change again. */
export function isFinal(run: Run): boolean {
  return run.end !== undefined && run.end.status !== RunStatus.FAILED;
}

export function rootIdOf(run: Run): string {
  return run.origin.parent?.rootId ?? run.id;
}

export function sightingOf(run: Run): Sighting {
  const ended = run.end?.status === RunStatus.COMPLETED ? "completed" : "failed";
  return { id: run.id, sequence: run.newsSequence, outcome: run.end ? ended : "active" };
}
