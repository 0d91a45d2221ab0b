import { RunStatus, type StartWorkflows } from "@weir/sdk/proto";
import { CEILINGS } from "../ceilings.js";
import { invalid, quote } from "../errors.js";
import { childId } from "../ids.js";
import { State } from "../json/state.js";
import { isObject, type Member, membersOf } from "../json/text.js";
import { aboveCeiling, exceeded, invalidState } from "../limits.js";
import type { Behaviour, Plan, StepContext, WorkflowName } from "../plan.js";
import type { Failure, Pin, Run } from "../run.js";
import { lacking } from "./state-keys.js";

/** What the runtime needs in order to create the runs of a start step. */
export interface StartPlan {
  readonly target: { readonly plan: Plan; readonly ref?: undefined } | { readonly ref: WorkflowName };
  /** Gives the first state of the child for each item. */
  inputs(parent: Run): (index: number) => string;
}

export function pinOf(run: Run, ref: WorkflowName): Pin | undefined {
  return run.origin.pins.find(({ name, version }) => name === ref.name && version === ref.version);
}

export function generationOf(run: Run): number {
  return run.origin.parent?.generation ?? 0;
}

function compileTarget({ target }: StartWorkflows, context: StepContext): StartPlan["target"] {
  if (target.case === undefined) throw invalid(context.path, "needs a definition or a workflow");
  const path = `${context.path}.${target.case}`;
  if (target.case === "definition") return { plan: context.compileChild(target.value, path) };
  const ref = { name: target.value.name, version: target.value.version };
  context.needs.workflows.push({ path, ref });
  return { ref };
}

export function startWorkflows(message: StartWorkflows, context: StepContext): Behaviour {
  const { itemsKey, groupKey, inheritState } = message;
  const resultKey = message.resultKey || "started_workflow_ids";
  const payloadKey = message.payloadKey || "item";
  const target = compileTarget(message, context);

  const inherited = ({ state }: Run): State =>
    inheritState ? state.without(itemsKey).without(resultKey) : State.EMPTY;
  const resultOf = (ids: readonly string[]): Member[] => [[resultKey, JSON.stringify(ids)]];
  const ownMembers = (item: string, index: number): Member[] => [
    ...(isObject(item) ? membersOf(item) : [[payloadKey, item] as const]),
    ["start_item_index", String(index)],
  ];

  /** Whatever would stop one child must stop them all, before any exists. */
  function unfitChildren(run: Run, items: readonly string[]): Failure | undefined {
    const limits = target.ref ? pinOf(run, target.ref) : target.plan.limits;
    if (!limits) {
      return invalidState(
        `the workflow ${quote(target.ref?.name ?? "")} was not registered when this run began`,
      );
    }
    const base = inherited(run);
    for (const [index, item] of items.entries()) {
      const failure = exceeded(limits, "maxStateBytes", base.bytesWith(ownMembers(item, index)));
      if (failure)
        return { ...failure, message: `the run for item ${String(index)} cannot start: ${failure.message}` };
    }
    return aboveCeiling("generations of started runs", CEILINGS.generations, generationOf(run) + 1);
  }

  return {
    status: RunStatus.RUNNING,
    start: {
      target,
      inputs(parent): (index: number) => string {
        const base = inherited(parent);
        const items = parent.state.items(itemsKey) ?? [];
        return (index) => base.with(ownMembers(items[index] ?? "null", index)).json;
      },
    },
    advance(decision): void {
      if (decision.outOfTransitions()) return;
      const { run } = decision;
      if (!run.start) {
        const items = run.state.items(itemsKey);
        if (!items) {
          decision.fail(lacking(run.state, itemsKey, "a list"));
          return;
        }
        if (decision.breaks("maxStartedWorkflows", run.startedRuns + items.length)) return;
        if (decision.fail(aboveCeiling("runs in one start", CEILINGS.runsPerStep, items.length))) return;
        if (items.length > 0 && decision.fail(unfitChildren(run, items))) return;
        const ids = items.map((_item, index) => childId(run.id, run.visit, index));
        if (decision.breaks("maxStateBytes", run.state.bytesWith(resultOf(ids)))) return;
        decision.emit({ type: "workflowsStarted", ids, group: groupKey });
      }
      if (decision.run.start?.created) decision.completeStep(resultOf(decision.run.start.ids));
    },
  };
}
