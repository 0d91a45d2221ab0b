import type { GateAnswer, GateKind, RunStatus, WaitMode, WaitType, Workflow } from "@weir/sdk/proto";
import type { State } from "../json/state.js";
import { nameIn } from "../json/text.js";
import type { BudgetLimits } from "./budget.js";
import type { Decision } from "./decision.js";
import type { Quorum } from "./quorum.js";
import type { Run } from "./run.js";

export interface WorkflowName {
  readonly name: string;
  /** Empty means the default version. */
  readonly version: string;
}

/** What a definition needs from outside itself, each with the path of the field that names it. */
export interface Needs {
  readonly workflows: { readonly path: string; readonly ref: WorkflowName }[];
  readonly runs: { readonly path: string; readonly id: string }[];
}

/** A definition that was checked, with its defaults filled in. */
export interface Plan extends WorkflowName {
  readonly hash: string;
  /** The text that was hashed, and that is stored. */
  readonly canonicalJson: string;
  /** What it takes in memory, at most, with the plans of the definitions nested in it. */
  readonly heapBytes: number;
  readonly budget: BudgetLimits;
  readonly priority: number;
  readonly timeoutMs?: number;
  readonly compensatesOnFailure?: boolean;
  /** It or a definition inside it has one. */
  readonly hasConditions: boolean;
  readonly steps: readonly Step[];
  /** Those of the definitions nested in it too. */
  readonly needs: Needs;
}

/** What a parked run waits for. */
export interface WaitView {
  readonly type: WaitType;
  readonly mode?: WaitMode;
  readonly quorum?: number;
  readonly groupKey?: string;
  readonly wakeAtMs?: number;
  readonly byKey?: boolean;
  readonly gateKind?: GateKind;
  readonly prompt?: string;
  readonly visitId?: string;
  /** These two are set for a handler's wait. */
  readonly name?: string;
  readonly timeoutAtMs?: number | undefined;
  readonly members?: {
    readonly all: readonly string[];
    readonly matched: number;
    readonly failed: number;
    standing(member: string): "matched" | "failed" | "remaining";
  };
}

/** What one kind of step does. */
export interface Behaviour {
  /** The status of a live run at this step. */
  readonly status: RunStatus;
  /** Does whatever the run now allows, which may be nothing. It is called after every command. */
  advance(decision: Decision): void;
  view?(run: Run): WaitView | undefined;
  /** Called when the run is about to leave the step without completing it. */
  abandon?(decision: Decision): void;
  /** Set by the kinds whose work the runtime carries out. */
  readonly task?: TaskPlan | undefined;
  /** Set where each item has a plan of its own. `task` is then the first. */
  readonly tasks?: readonly TaskPlan[];
  /** For a compensation: what the step would merge had it done only this piece of work, with this result or none. */
  mergedFor?(piece: number, result: string | undefined): string;
  /** For a compensation: what the step would merge of the work that it has finished, if there is any. */
  mergedSoFar?(run: Run): string | undefined;
  readonly start?: StartPlan;
  readonly dependencies?: DependencyPlan;
  readonly gate?: GatePlan;
  /** For a step that waits: where it stores its result. Empty if it merges the result into the state. */
  readonly resultKey?: string;
  /** It waits, and has a timeout. */
  readonly timesOut?: boolean;
}

export interface DependencyPlan {
  readonly quorum: Quorum;
  readonly resultKey: string;
  /** The result is a map of states, and not one state. */
  readonly keyedById: boolean;
  readonly byKey?: boolean;
  readonly cancelRemaining?: boolean;
}

export interface Step extends Behaviour {
  readonly name: string;
  readonly undo?: Step | undefined;
}

/** What a step may know of its surroundings while it is compiled. */
export interface StepContext {
  readonly definition: Workflow;
  readonly name: string;
  readonly index: number;
  /** Of the step's kind, such as "definition.steps[2].task". */
  readonly path: string;
  readonly stepIndexes: ReadonlyMap<string, number>;
  readonly needs: Needs;
  /**
   * Counts the source of all conditions, with those of the definitions around this one. If they were `checked`
   * before, none is parsed until a run evaluates it.
   */
  readonly conditions: { bytes: number; readonly checked?: true };
  compileChild(definition: Workflow, path: string): Plan;
}

/** How the tasks of a step are leased and retried. */
export interface TaskPlan {
  readonly handler: string;
  readonly queue: string;
  readonly costUnits: number | undefined;
  readonly maxAttempts: number;
  /** No attempt follows one that fails this long after the first did. */
  readonly retryForMs?: number;
  readonly initialBackoffMs: number;
  readonly maxBackoffMs: number;
  readonly leaseMs: number;
  readonly timeoutMs: number | undefined;
  readonly maxConcurrency: number;
  readonly quorum: Quorum;
  /** The ledger of the queue's shared limit, should it have one. */
  readonly queueLedger: string;
  readonly limitGroup: string;
  readonly limitGroupKey: string;
  /** Set for a for-each. */
  readonly itemsKey?: string;
}

/** Empty if the task's group does not depend on the state, and undefined if the state does not name one. */
export function groupValueOf(state: State, { limitGroupKey }: TaskPlan): string | undefined {
  if (!limitGroupKey) return "";
  const value = nameIn(state.get(limitGroupKey));
  return value && Buffer.byteLength(value) <= MAX_GROUP_VALUE_BYTES ? value : undefined;
}

const MAX_GROUP_VALUE_BYTES = 256;

export type Target = { readonly plan: Plan; readonly ref?: undefined } | { readonly ref: WorkflowName };

/** What the runtime needs in order to create the runs that a step starts. */
export interface StartPlan {
  readonly target: Target;
  /** Gives the first state of each child. */
  inputs(parent: Run): (index: number) => string;
  /** The children's idempotency keys, if they have any. */
  keys?(parent: Run): readonly string[];
}

export interface GatePlan {
  readonly takes: readonly GateAnswer[];
  /** `data` is a compact JSON object. */
  pass(decision: Decision, answer: GateAnswer, data: string): void;
}
