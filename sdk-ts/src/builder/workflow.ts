import { create, type MessageInitShape } from "@bufbuild/protobuf";
import { type Budget, decodeBudget, encodeBudget } from "../budget.js";
import { checkInteger, checkName } from "../checks.js";
import type { Handler, Output } from "../handler.js";
import * as pb from "../proto.js";
import {
  type Definition,
  encodeRetry,
  type HandlerUse,
  type ModeOptions,
  type RetryPolicy,
  type StepDraft,
  type StepOptions,
  type WaitOptions,
  type WorkflowRef,
} from "./draft.js";
import type { AfterWait, ItemOf, KeyOf, ListKey, Merge, Returned } from "./state-types.js";
import { nameSteps } from "./step-names.js";
import { delayStep } from "./steps/delay.js";
import { type ForEachOptions, type ForEachResult, forEachStep } from "./steps/for-each.js";
import { type ChildInput, type StartOptions, startWorkflowsStep } from "./steps/start-workflows.js";
import { type TaskOptions, taskStep } from "./steps/task.js";
import { type SignalWaitOptions, waitForSignalsStep, waitForSignalStep } from "./steps/wait-for-signals.js";
import {
  type RunSource,
  type RunsSource,
  waitForWorkflowsStep,
  waitForWorkflowStep,
} from "./steps/wait-for-workflows.js";

interface Header extends Partial<Pick<pb.Workflow, "name" | "version" | "queue" | "priority" | "budget">> {
  retry?: MessageInitShape<typeof pb.RetryPolicySchema>;
}

/** Begins a workflow whose runs are dispatched with an `Input`. */
export function workflow<Input extends object = object>(name: string): Workflow<Input, Input, object> {
  return new Workflow({ name: checkName("a workflow's name", name) }, []);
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

  constructor(header: Header, steps: readonly StepDraft[]) {
    this.#header = header;
    this.#steps = steps;
  }

  get definition(): pb.Workflow {
    return (this.#definition ??= create(pb.WorkflowSchema, {
      ...this.#header,
      steps: nameSteps(this.#steps).map((name, index) => ({ name, kind: this.#steps[index]?.kind })),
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

  /** Runs a handler, or names one that is served elsewhere, and merges its output into the state. */
  step<Out extends Output = void>(
    handler: Handler<State, Out, undefined> | string,
    options: TaskOptions = {},
  ): Workflow<Input, Merge<State, Returned<Out>>, Groups> {
    return this.#add(taskStep(handler, options));
  }

  /** Runs a handler once for each item of a list in the state. */
  forEach<
    Items extends ListKey<State>,
    HandlerName extends string,
    Out extends Output = object,
    Name extends string = HandlerName,
    Key extends string = `${Name}_results`,
  >(
    itemsKey: Items,
    handler:
      Handler<NoInfer<Omit<State, Items>>, Out, NoInfer<ItemOf<State, Items>>, HandlerName> | HandlerName,
    options: ForEachOptions<Name, Key> = {},
  ): Workflow<Input, Merge<State, Record<NoInfer<Key>, ForEachResult<Returned<Out>>>>, Groups> {
    return this.#add(forEachStep(itemsKey, handler, options));
  }

  /** Starts one independent run for each item of a list in the state, and moves on. */
  startWorkflows<
    Items extends ListKey<State>,
    Child = object,
    Group extends string = never,
    Key extends string = "started_workflow_ids",
    Payload extends string = "item",
    Inherit extends boolean = false,
  >(
    itemsKey: Items,
    child: Definition<NoInfer<ChildInput<State, Items, Key, Payload, Inherit>>, Child> | WorkflowRef,
    options: StartOptions<Group, Key, Payload, Inherit> = {},
  ): Workflow<
    Input,
    Merge<State, Record<NoInfer<Key>, string[]>>,
    Merge<Groups, Record<NoInfer<Group>, Child>>
  > {
    return this.#add(startWorkflowsStep(itemsKey, child, options));
  }

  /** Waits until another run, whose final state is an `Other`, has completed. */
  waitForWorkflow<Other extends object = object, Key extends string = never>(
    source: RunSource<KeyOf<State, string>>,
    options: WaitOptions<Key> = {},
  ): Workflow<Input, AfterWait<State, Key, Other, Other>, Groups> {
    return this.#add(waitForWorkflowStep(source, options));
  }

  /** Waits until all, any or a quorum of several runs have completed. */
  waitForWorkflows<Other extends object = object, Key extends string = never>(
    source: RunsSource<KeyOf<State, string | readonly string[]>>,
    options: WaitOptions<Key> & ModeOptions = {},
  ): Workflow<Input, AfterWait<State, Key, Record<string, Other>, Other>, Groups> {
    return this.#add(waitForWorkflowsStep(source, options));
  }

  /** Waits for the runs that an earlier step started as a group. */
  waitForWorkflowGroup<Group extends keyof Groups & string, Key extends string = never>(
    group: Group,
    options: WaitOptions<Key> & ModeOptions = {},
  ): Workflow<Input, AfterWait<State, Key, Record<string, Groups[Group]>, Groups[Group]>, Groups> {
    return this.#add(waitForWorkflowsStep({ group }, options));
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
  waitForSignal<Data extends object = object, Key extends string = never>(
    name: string,
    options: SignalWaitOptions<Key> = {},
  ): Workflow<Input, AfterWait<State, Key, Data, Data>, Groups> {
    return this.#add(waitForSignalStep(name, options));
  }

  /** Waits until all, any or a quorum of the named signals have arrived. */
  waitForSignals<Data extends object = object, Key extends string = never>(
    names: readonly string[],
    options: SignalWaitOptions<Key> & ModeOptions = {},
  ): Workflow<Input, AfterWait<State, Key, Record<string, Data>, Data>, Groups> {
    return this.#add(waitForSignalsStep(names, options));
  }

  /** Parks the run for a while. */
  delay(durationMs: number, options: StepOptions = {}): Workflow<Input, State, Groups> {
    return this.#add(delayStep(durationMs, options));
  }

  #set(fields: Header): Workflow<Input, State, Groups> {
    return new Workflow({ ...this.#header, ...fields }, this.#steps);
  }

  #add<NextState, NextGroups>(step: StepDraft): Workflow<Input, NextState, NextGroups> {
    return new Workflow(this.#header, [...this.#steps, step]);
  }
}
