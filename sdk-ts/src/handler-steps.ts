import { Artifacts } from "./artifacts.js";
import { brand } from "./brand.js";
import type { ModeOptions, RetryPolicy } from "./builder/draft.js";
import type { Definition, WorkflowRef } from "./builder/draft.js";
import type { Verdict } from "./builder/steps/gate.js";
import type { Failure } from "./client/run-info.js";
import { WeirError } from "./errors.js";

export interface HandlerStepOptions {
  /** Reserved before the function is called, and charged unless the step reports a cost. */
  costUnits?: number;
  /** Puts the step under the shared limit of this name. */
  limitGroup?: string;
  /** Such as a customer's id. The group's limit then applies to each value apart. */
  limitGroupValue?: string;
  /** Without it, the step is tried once. With it, `maxAttempts` defaults to 3. */
  retry?: RetryPolicy;
}

/** What a step's function gets. */
export interface StepContext {
  /** The same for every try of this step, and for no other: pass it to other services as their idempotency key. */
  readonly id: string;
  /** Starts at 1, and counts the tries under the step's own `retry`. */
  readonly attempt: number;
  readonly signal: AbortSignal;
  /** As the task's own, but they count for this step even in a callback that Node does not trace to it. */
  readonly stream: HandlerSteps["stream"];
  reportCost(costUnits: number): void;
}

export interface HandlerWaitOptions {
  /** After this long, the wait throws a `StepFailedError` whose failure has the reason "timed_out". */
  timeoutMs?: number;
}

export interface AskOptions extends HandlerWaitOptions {
  /** For whoever answers. An answer counts only for this very text. */
  prompt?: string;
  /** Defaults to "decision", which can be approved or rejected. */
  kind?: "decision" | "approval" | "input";
}

export interface NamedWaitOptions extends HandlerWaitOptions {
  /** Tells this wait from others of its kind, as a step's name does. */
  name?: string;
}

export interface RunsOptions extends NamedWaitOptions, ModeOptions {
  /** The ids are idempotency keys, of runs that need not exist yet. */
  byKey?: boolean;
}

/** What makes a handler durable part-way. Outside its steps, a handler must do the same each time that it is replayed. */
export interface HandlerSteps {
  /**
   * Calls the function and stores its result, which must be JSON. A later attempt gets that result without a call.
   * Throws `BudgetExceededError` if the step does not fit a budget, and `StepFailedError` if the function has thrown.
   */
  step<Result>(
    name: string,
    run: (step: StepContext) => Result | PromiseLike<Result>,
    options?: HandlerStepOptions,
  ): Promise<Result>;
  sleep(ms: number, options?: { name?: string }): Promise<void>;
  /** Gives the signal's data. */
  waitForSignal<Data = Record<string, unknown>>(name: string, options?: HandlerWaitOptions): Promise<Data>;
  /** Waits at a gate for its answer. */
  ask<Data = Record<string, unknown>>(name: string, options: AskOptions & { kind: "input" }): Promise<Data>;
  ask<Data = Record<string, unknown>>(name: string, options?: AskOptions): Promise<Verdict<Data>>;
  /** Runs a workflow as a child, and gives its last state. */
  runWorkflow<State = Record<string, unknown>, Input = object>(
    workflow: Definition<Input, State> | WorkflowRef,
    input: NoInfer<Input>,
    options?: NamedWaitOptions,
  ): Promise<State>;
  /** Gives the last states of the runs that had completed, by their ids. */
  waitForWorkflows<State = Record<string, unknown>>(
    runIds: readonly string[],
    options?: RunsOptions,
  ): Promise<Record<string, State>>;
  /** What the run's readers get from `run.stream()`. */
  readonly stream: {
    /** Takes any JSON value. It is retracted if the step that wrote it does not finish. */
    write(chunk: unknown): void;
  };
  readonly budget: {
    /** What is neither spent nor reserved, as of the last step. Infinity without a cost limit. */
    readonly costUnitsLeft: number;
  };
  /** The run's own, and for reading those of its ancestors too. */
  readonly artifacts: Artifacts;
}

/** A step inside a handler has failed. A replay throws the same, but without the `cause`. */
export class StepFailedError extends WeirError {
  static {
    brand(this, "StepFailedError");
  }
  override name = "StepFailedError";
  /** As the history shows it. */
  readonly step: string;
  /** The name of the error that the step's function threw, or else "". */
  readonly errorType: string;
  /** It was a `PermanentError`. */
  readonly permanent: boolean;
  /** Set if the service failed the step, as for a timeout. */
  readonly failure: Failure | undefined;

  constructor(
    message: string,
    details: Pick<StepFailedError, "step"> &
      Partial<Pick<StepFailedError, "errorType" | "permanent" | "failure">>,
    options?: ErrorOptions,
  ) {
    super("aborted", message, options);
    this.step = details.step;
    this.errorType = details.errorType ?? "";
    this.permanent = details.permanent ?? false;
    this.failure = details.failure;
  }
}
