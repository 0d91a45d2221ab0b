import { type FailureReason, RunStatus } from "@weir/sdk/proto";
import type { State } from "../json/state.js";
import type { Breach } from "../support/errors.js";
import type { Tree } from "../support/tree.js";
import type { Attempts } from "./attempts.js";
import type { BudgetLimits } from "./budget.js";
import type { Family } from "./family.js";
import type { Inbox } from "./inbox.js";
import { Output } from "./output.js";
import type { Membership } from "./permits.js";
import type { Plan, Step, TaskPlan } from "./plan.js";
import { shownWaitOf, WAIT_KINDS } from "./progress/handlers.js";
import type { Progress } from "./progress/progress.js";
import type { Undo } from "./undo.js";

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

export interface End {
  readonly status: RunStatus.COMPLETED | RunStatus.FAILED | RunStatus.CANCELLED;
  readonly timeMs: number;
  readonly failure?: Failure;
  readonly cancelReason?: string;
}

/** The passes that a repeat step has counted, for as long as the run stays between these steps. */
export interface Loop {
  readonly first: number;
  readonly last: number;
  readonly passes: number;
}

export type Ending =
  { readonly failure: Failure } | { readonly failure?: undefined; readonly reason: string };

/** What counts against a run's budget, besides its state. */
export interface Usage {
  readonly transitions: number;
  readonly costUnits: number;
  readonly startedRuns: number;
}

/** The fold of a run's events. Immutable, so a decision that is not committed is simply dropped. */
export interface Run {
  readonly kind: "run";
  readonly id: string;
  readonly plan: Plan;
  readonly origin: Origin;
  /** Of the last public event. */
  readonly sequence: number;
  /** The sequence of the last end or retry, which waiters must hear of; 0 if there was none. */
  readonly newsSequence: number;
  /** The last number given to a cancel order or a statement. */
  readonly serial: number;
  readonly state: State;
  readonly budget: BudgetLimits;
  readonly usage: Usage;

  readonly end: End | undefined;
  readonly paused: boolean;
  /** It stopped between two steps only to give other runs a turn. */
  readonly yielded: boolean;
  readonly deadlineMs: number | undefined;

  readonly stepIndex: number;
  /** The sequence at which this visit of the step began. */
  readonly visit: number;
  readonly progress: Progress;
  readonly loops: readonly Loop[];
  /** For each key of the state that was last set by a step with a timeout, the index of that step. */
  readonly storedBy: Tree<string, number>;

  readonly inbox: Inbox;
  readonly family: Family;
  readonly attempts: Attempts;
  readonly undo: Undo;
  readonly output: Output;
  /** By the name of the ledger. */
  readonly memberships: Tree<string, Membership>;
}

/** A run that `apply` is still filling in. */
export type Draft = { -readonly [Field in keyof Run]: Run[Field] };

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
  if (run.undo.ending) return RunStatus.COMPENSATING;
  const wait = shownWaitOf(run);
  return wait ? WAIT_KINDS[wait.order.kind].status : stepOf(run).status;
}

/** Completed or cancelled: it takes no further step. Late costs and compensations may still follow. */
export function isFinal(run: Run): boolean {
  return run.end !== undefined && run.end.status !== RunStatus.FAILED;
}

export function rootIdOf(run: Run): string {
  return run.origin.parent?.rootId ?? run.id;
}
