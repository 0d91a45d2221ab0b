import { create, type Message, type MessageInitShape } from "@bufbuild/protobuf";
import { type Budget, decodeBudget, encodeBudget } from "../budget.js";
import { checkInteger, checkKeys, checkName } from "../checks.js";
import { toDuration } from "../duration.js";
import type { Handler, Output } from "../handler.js";
import * as pb from "../proto.js";
import { checkSchema, type Schema } from "../schema.js";
import {
  type Definition,
  encodeRetry,
  type HandlerUse,
  type ModeOptions,
  type RetryPolicy,
  type StepDraft,
  type StepOptions,
  type WorkflowRef,
} from "./draft.js";
import { type Guards, guarded, type WaitGuards } from "./guards.js";
import type {
  After,
  AsItIs,
  ItemOf,
  KeyOf,
  ListKey,
  Merge,
  Outputs,
  Returned,
  SchemaInput,
  Skip,
  Stored,
  StoredEach,
} from "./state-types.js";
import { nameSteps } from "./step-names.js";
import { delayStep } from "./steps/delay.js";
import {
  type BranchCase,
  type BranchOptions,
  branchStep,
  type RepeatOptions,
  repeatStep,
} from "./steps/flow.js";
import { type ForEachOptions, type ForEachResult, forEachStep } from "./steps/for-each.js";
import { type DecisionOptions, type GateOptions, gateStep, type Verdict } from "./steps/gate.js";
import { parallelStep } from "./steps/parallel.js";
import { type NestedInput, type NestedOptions, runWorkflowStep } from "./steps/run-workflow.js";
import { type ChildInput, type StartOptions, startWorkflowsStep } from "./steps/start-workflows.js";
import { type TaskOptions, taskStep, type TaskUse } from "./steps/task.js";
import { type SignalWaitOptions, waitForSignalsStep, waitForSignalStep } from "./steps/wait-for-signals.js";
import {
  type RunSource,
  type RunsSource,
  type RunsWaitOptions,
  type RunWaitOptions,
  waitForWorkflowsStep,
  waitForWorkflowStep,
} from "./steps/wait-for-workflows.js";

interface Header extends Partial<Omit<pb.Workflow, keyof Message | "steps" | "retry">> {
  retry?: MessageInitShape<typeof pb.RetryPolicySchema>;
}

/** Begins a workflow whose runs are dispatched with an `Input`. A schema gives that type, and checks each dispatch. */
export function workflow<Input extends object = object, Given = never>(
  name: string,
  options: { input?: Schema<Given, Input> } = {},
): Workflow<[Given] extends [never] ? Input : SchemaInput<NoInfer<Given>, Input>, Input, object> {
  checkName("a workflow's name", name);
  checkKeys("a workflow", options, ["input"]);
  return new Workflow({ name }, [], checkSchema(`the input of workflow "${name}"`, options.input));
}

/**
 * A definition. Every method returns a new one. `State` is the state's type after the last step, and
 * `Groups` maps each started group to the final state of its runs.
 */
export class Workflow<Input, State, Groups = object> implements Definition<Input, State> {
  declare readonly types?: (input: Input) => State;
  #definition: pb.Workflow | undefined;
  readonly #header: Header;
  readonly #steps: readonly StepDraft[];

  constructor(
    header: Header,
    steps: readonly StepDraft[],
    readonly inputSchema?: Schema,
  ) {
    this.#header = header;
    this.#steps = steps;
  }

  get definition(): pb.Workflow {
    return (this.#definition ??= create(pb.WorkflowSchema, {
      ...this.#header,
      steps: nameSteps(this.#steps).map((name, index) => ({
        ...this.#steps[index]?.fields,
        name,
        kind: this.#steps[index]?.kind,
      })),
    }));
  }

  get handlers(): HandlerUse[] {
    return this.#steps
      .flatMap((step) => step.handlers ?? [])
      .map(({ handler, queue }) => ({ handler, queue: queue || this.#header.queue || "default" }));
  }

  /** Your own label for this shape of the workflow. */
  version(version: string): Workflow<Input, State, Groups> {
    return this.#set({ version });
  }

  /** Sets these limits, and keeps the others. */
  budget(budget: Budget): Workflow<Input, State, Groups> {
    const limits = decodeBudget(encodeBudget(budget));
    return this.#set({ budget: encodeBudget({ ...decodeBudget(this.#header.budget), ...limits }) });
  }

  /** The queue of every task that names none. */
  queue(queue: string): Workflow<Input, State, Groups> {
    return this.#set({ queue });
  }

  /** Tasks of a higher priority are leased first. */
  priority(priority: number): Workflow<Input, State, Groups> {
    return this.#set({ priority: checkInteger("priority", priority, -(2 ** 31), 2 ** 31 - 1) });
  }

  /** Fills in what a step's own policy leaves unset. */
  retry(policy: RetryPolicy): Workflow<Input, State, Groups> {
    return this.#set({ retry: encodeRetry(policy) });
  }

  /** The run fails if it has not ended this long after its dispatch or its last retry. */
  timeout(timeoutMs: number): Workflow<Input, State, Groups> {
    return this.#set({ timeout: toDuration("a workflow's timeout", timeoutMs) });
  }

  /** Undo completed steps when the run fails, and not only when it is cancelled. */
  compensateOnFailure(enabled = true): Workflow<Input, State, Groups> {
    return this.#set({ compensateOnFailure: enabled });
  }

  /** Runs a handler, or names one that is served elsewhere, and merges its output into the state. */
  step<Out extends Output = void, S extends Skip = Skip>(
    handler: Handler<State, Out, undefined> | string,
    options: TaskOptions & Guards<State, Returned<Out>, S> = {},
  ): Workflow<Input, After<State, Returned<Out>, S>, Groups> {
    return this.#add(taskStep(handler, options), options);
  }

  /** Runs several tasks at once on the same state, and merges their outputs in the order listed. */
  parallel<const Uses extends readonly TaskUse<State, undefined>[], S extends Skip = Skip>(
    tasks: Uses,
    options: StepOptions & Guards<State, Outputs<Uses>, S> = {},
  ): Workflow<Input, After<State, Outputs<Uses>, S>, Groups> {
    return this.#add(parallelStep(tasks, options), options);
  }

  /** Runs a handler once for each item of a list in the state. */
  forEach<
    Items extends ListKey<State>,
    HandlerName extends string,
    Out extends Output = object,
    Name extends string = HandlerName,
    Key extends string = `${Name}_results`,
    S extends Skip = Skip,
  >(
    itemsKey: Items,
    handler:
      Handler<NoInfer<Omit<State, Items>>, Out, NoInfer<ItemOf<State, Items>>, HandlerName> | HandlerName,
    options: ForEachOptions<Name, Key> & Guards<State, Record<Key, ForEachResult<Returned<Out>>>, S> = {},
  ): Workflow<Input, After<State, Record<NoInfer<Key>, ForEachResult<Returned<Out>>>, S>, Groups> {
    return this.#add(forEachStep(itemsKey, handler, options), options);
  }

  /** Starts one independent run for each item of a list in the state, and moves on. */
  startWorkflows<
    Items extends ListKey<State>,
    Child = object,
    Group extends string = never,
    Key extends string = "started_workflow_ids",
    Payload extends string = "item",
    Inherit extends boolean = false,
    S extends Skip = Skip,
  >(
    itemsKey: Items,
    child: Definition<NoInfer<AsItIs<ChildInput<State, Items, Key, Payload, Inherit>>>, Child> | WorkflowRef,
    options: StartOptions<Group, Key, Payload, Inherit> & Guards<State, Record<Key, string[]>, S> = {},
  ): Workflow<
    Input,
    After<State, Record<NoInfer<Key>, string[]>, S>,
    Merge<Groups, Record<NoInfer<Group>, Child>>
  > {
    return this.#add(startWorkflowsStep(itemsKey, child, options), options);
  }

  /** Runs another workflow as one step. Failure and cancellation pass between the two runs. */
  runWorkflow<
    Child = object,
    Key extends string = never,
    From extends KeyOf<State, object> = never,
    S extends Skip = Skip,
  >(
    child: Definition<NoInfer<AsItIs<NestedInput<State, From>>>, Child> | WorkflowRef,
    options: NestedOptions<Key, From> & WaitGuards<State, Stored<Key, Child>, S> = {},
  ): Workflow<Input, After<State, Stored<Key, Child>, S>, Groups> {
    return this.#add(runWorkflowStep(child, options), options);
  }

  /** Waits until another run, whose final state is an `Other`, has completed. */
  waitForWorkflow<Other extends object = object, Key extends string = never, S extends Skip = Skip>(
    source: RunSource<KeyOf<State, string>>,
    options: RunWaitOptions<Key> & WaitGuards<State, Stored<Key, Other>, S> = {},
  ): Workflow<Input, After<State, Stored<Key, Other>, S>, Groups> {
    return this.#add(waitForWorkflowStep(source, options), options);
  }

  /** Waits until all, any or a quorum of several runs have completed. */
  waitForWorkflows<Other extends object = object, Key extends string = never, S extends Skip = Skip>(
    source: RunsSource<KeyOf<State, string | readonly string[]>>,
    options: RunsWaitOptions<Key> & WaitGuards<State, StoredEach<Key, Other>, S> = {},
  ): Workflow<Input, After<State, StoredEach<Key, Other>, S>, Groups> {
    return this.#add(waitForWorkflowsStep(source, options), options);
  }

  /** Waits for the runs that an earlier step started as a group. */
  waitForWorkflowGroup<
    Group extends keyof Groups & string,
    Key extends string = never,
    S extends Skip = Skip,
  >(
    group: Group,
    options: Omit<RunsWaitOptions<Key>, "byKey"> & WaitGuards<State, StoredEach<Key, Groups[Group]>, S> = {},
  ): Workflow<Input, After<State, StoredEach<Key, Groups[Group]>, S>, Groups> {
    return this.#add(waitForWorkflowsStep({ group }, options), options);
  }

  /** Another name for `startWorkflows`. */
  get startAgents(): Workflow<Input, State, Groups>["startWorkflows"] {
    return this.startWorkflows.bind(this);
  }

  /** Another name for `waitForWorkflowGroup`. */
  get waitForAgentGroup(): Workflow<Input, State, Groups>["waitForWorkflowGroup"] {
    return this.waitForWorkflowGroup.bind(this);
  }

  /** Waits for a signal, or takes one that arrived earlier. */
  waitForSignal<Data extends object = object, Key extends string = never, S extends Skip = Skip>(
    name: string,
    options: SignalWaitOptions<Key> & WaitGuards<State, Stored<Key, Data>, S> = {},
  ): Workflow<Input, After<State, Stored<Key, Data>, S>, Groups> {
    return this.#add(waitForSignalStep(name, options), options);
  }

  /** Waits until all, any or a quorum of the named signals have arrived. */
  waitForSignals<Data extends object = object, Key extends string = never, S extends Skip = Skip>(
    names: readonly string[],
    options: SignalWaitOptions<Key> & ModeOptions & WaitGuards<State, StoredEach<Key, Data>, S> = {},
  ): Workflow<Input, After<State, StoredEach<Key, Data>, S>, Groups> {
    return this.#add(waitForSignalsStep(names, options), options);
  }

  /** A gate of this name, which waits for `approve()`. */
  waitForApproval<
    Data = object,
    Name extends string = never,
    Key extends string = Name,
    S extends Skip = Skip,
  >(
    name: Name,
    options: GateOptions<Key> & WaitGuards<State, Record<Key, Verdict<Data>>, S> = {},
  ): Workflow<Input, After<State, Record<NoInfer<Key>, Verdict<Data>>, S>, Groups> {
    return this.#add(gateStep(pb.GateKind.APPROVAL, name, options), options);
  }

  /** A gate of this name, which waits for `approve()` or `reject()`. */
  waitForDecision<
    Data = object,
    Name extends string = never,
    Key extends string = Name,
    S extends Skip = Skip,
  >(
    name: Name,
    options: DecisionOptions<Key> & WaitGuards<State, Record<Key, Verdict<Data>>, S> = {},
  ): Workflow<Input, After<State, Record<NoInfer<Key>, Verdict<Data>>, S>, Groups> {
    return this.#add(gateStep(pb.GateKind.DECISION, name, options), options);
  }

  /** A gate of this name, which waits for `provideInput()`. */
  waitForInput<Data = object, Name extends string = never, Key extends string = Name, S extends Skip = Skip>(
    name: Name,
    options: GateOptions<Key> & WaitGuards<State, Record<Key, Data>, S> = {},
  ): Workflow<Input, After<State, Record<NoInfer<Key>, Data>, S>, Groups> {
    return this.#add(gateStep(pb.GateKind.INPUT, name, options), options);
  }

  /** Parks the run for a while. */
  delay(durationMs: number, options: StepOptions & Guards<State> = {}): Workflow<Input, State, Groups> {
    return this.#add(delayStep(durationMs, options), options);
  }

  /** Goes to the step of the first case whose condition holds. */
  branch(
    cases: readonly BranchCase[],
    options: BranchOptions & Guards<State> = {},
  ): Workflow<Input, State, Groups> {
    return this.#add(branchStep(cases, options), options);
  }

  /** Closes a loop that begins at the step `fromStep`. */
  repeat(fromStep: string, options: RepeatOptions & Guards<State>): Workflow<Input, State, Groups> {
    return this.#add(repeatStep(fromStep, options), options);
  }

  #set(fields: Header): Workflow<Input, State, Groups> {
    return new Workflow({ ...this.#header, ...fields }, this.#steps, this.inputSchema);
  }

  #add<NextState, NextGroups>(
    step: StepDraft,
    options: Parameters<typeof guarded>[1],
  ): Workflow<Input, NextState, NextGroups> {
    return new Workflow(this.#header, [...this.#steps, guarded(step, options)], this.inputSchema);
  }
}
