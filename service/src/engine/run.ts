import { type FailureReason, RunStatus } from "@weir/sdk/proto";
import { type Attempts, NO_ATTEMPTS } from "./attempts.js";
import type { Breach } from "./errors.js";
import { State } from "./json/state.js";
import type { Limits } from "./limits.js";
import type { Claim } from "./permits/claims.js";
import type { Ledger } from "./permits/ledger.js";
import type { Plan, Step } from "./plan.js";
import type { TaskPlan } from "./steps/task-plan.js";
import { type Tree, treeOf } from "./tree.js";
import { NO_UNDO, type Undo } from "./undo.js";
import type { Work } from "./work.js";

export interface Failure {
  readonly reason: FailureReason;
  readonly message: string;
  readonly breach?: Breach;
  readonly dependencyIds?: readonly string[];
  readonly cycle?: readonly string[];
}

/** The definition that a reference to a registered workflow stood for when the run was dispatched. */
export interface Pin {
  readonly name: string;
  readonly version: string;
  readonly hash: string;
  readonly maxStateBytes?: number;
  /** It starts runs itself. */
  readonly starts?: boolean;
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
  readonly parent?: Lineage;
  /** The W3C trace context of the dispatch. Children inherit it. */
  readonly traceparent?: string;
}

export interface Lineage {
  readonly id: string;
  readonly rootId: string;
  readonly generation: number;
  /** The ancestors whose tree limits cover the run, root first, and whether any of them limits cost. */
  readonly accounts?: readonly string[];
  readonly countsCost?: boolean;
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

export interface End {
  readonly status: RunStatus.COMPLETED | RunStatus.FAILED | RunStatus.CANCELLED;
  readonly timeMs: number;
  readonly failure?: Failure;
  readonly cancelReason?: string;
}

export interface Start {
  /** Of its workflowsStarted event. */
  readonly sequence: number;
  readonly timeMs: number;
  readonly ids: readonly string[];
  readonly group: string;
  readonly created: boolean;
  /** Its runs are no longer wanted. */
  readonly abandoned?: true;
}

/** Cancels those of the runs that this run started. Without ids, all that it started. */
export interface CancelOrder {
  readonly serial: number;
  readonly ids?: readonly string[] | undefined;
  readonly reason: string;
  readonly cascade: boolean;
  /** The key of the entry that undoes the one run that it cancels, should that have completed first. */
  readonly undoKey?: string | undefined;
}

/** The passes that a repeat step has counted, for as long as the run stays between these steps. */
export interface Loop {
  readonly first: number;
  readonly last: number;
  readonly passes: number;
}

export type Ending =
  { readonly failure: Failure } | { readonly failure?: undefined; readonly reason: string };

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
  /** The indexes of the gates that have asked for an answer, not counting the current visit. */
  readonly askedGates: Tree<number, true>;
  /** For each key of the state that was last set by a step with a timeout, the index of that step. */
  readonly storedBy: Tree<string, number>;
  readonly attempts: Attempts;
  /** Whether the run ever waited for runs, and so may have edges to clear away. */
  readonly hasWaited: boolean;
  readonly paused: boolean;
  /** It stopped between two steps only to give other runs a turn. */
  readonly yielded: boolean;
  readonly deadlineMs: number | undefined;
  readonly loops: readonly Loop[];
  readonly undo: Undo;
  /** The runs of every start, by its sequence, and the last start that a cascade has covered. */
  readonly children: Tree<number, readonly string[]>;
  readonly cascadedAt: number;
  readonly cancels: readonly CancelOrder[];
  /** By the name of the ledger. */
  readonly claims: Tree<string, Claim>;
  /** The last number given to an order or a statement. */
  readonly serial: number;
  /** Set if the run is a ledger. */
  readonly ledger: Ledger | undefined;

  readonly stepIndex: number;
  /** The sequence at which this visit of the step began. The fields below last for one visit. */
  readonly visit: number;
  readonly work: Work | undefined;
  readonly wait: DependencyWait | undefined;
  readonly start: Start | undefined;
  /** Set while a start needs to know which of its keys are taken. */
  readonly keyHolders: { readonly found?: readonly (readonly [key: string, runId: string])[] } | undefined;
  /** Set once a step with a condition or a timeout has begun in earnest. */
  readonly entered: { readonly timeoutAtMs?: number | undefined } | undefined;
  readonly wakeAtMs: number | undefined;
}

/** A run that `apply` is still filling in. */
export type Draft = { -readonly [Field in keyof Run]: Run[Field] };

const NO_IDS = treeOf<string, true>();
const NO_GATES = treeOf<number, true>();
const NO_KEYS = treeOf<string, number>();
const NO_GROUPS = treeOf<string, readonly string[]>();
const NO_CHILDREN = treeOf<number, readonly string[]>();
const NO_CLAIMS = treeOf<string, Claim>();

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
    askedGates: NO_GATES,
    storedBy: NO_KEYS,
    attempts: NO_ATTEMPTS,
    hasWaited: false,
    paused: false,
    yielded: false,
    deadlineMs: undefined,
    loops: [],
    undo: NO_UNDO,
    children: NO_CHILDREN,
    cascadedAt: 0,
    cancels: [],
    claims: NO_CLAIMS,
    serial: 0,
    ledger: undefined,
    stepIndex: 0,
    visit: 0,
    work: undefined,
    wait: undefined,
    start: undefined,
    keyHolders: undefined,
    entered: undefined,
    wakeAtMs: undefined,
  };
}

export function stepOf(run: Run): Step {
  const step = run.plan.steps[run.stepIndex];
  if (!step) throw new Error(`run ${run.id} is at step ${String(run.stepIndex)}, which its workflow lacks`);
  return (run.undo.current && step.undo) ?? step;
}

export function taskOf(run: Run, item: number): TaskPlan | undefined {
  const { task, tasks } = stepOf(run);
  return tasks ? tasks[item] : task;
}

export function statusOf(run: Run): RunStatus {
  if (run.end) return run.end.status;
  if (run.paused) return RunStatus.PAUSED;
  return run.undo.ending ? RunStatus.COMPENSATING : stepOf(run).status;
}

/** Completed or cancelled: it takes no further step. Late costs and compensations may still follow. */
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
