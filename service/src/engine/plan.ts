import type { GateKind, RunStatus, WaitMode, WaitType, Workflow } from "@weir/sdk/proto";
import type { Decision } from "./decision.js";
import type { Limits } from "./limits.js";
import type { Run } from "./run.js";
import type { StartPlan } from "./steps/children.js";
import type { GatePlan } from "./steps/gate.js";
import type { TaskPlan } from "./steps/task-plan.js";
import type { Quorum } from "./steps/quorum.js";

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
  readonly limits: Limits;
  readonly priority: number;
  readonly timeoutMs?: number;
  readonly compensatesOnFailure?: boolean;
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
