import { type ChildKey, RunStatus, type StartWorkflows } from "@weir/sdk/proto";
import { State } from "../json/state.js";
import { isObject, type Member, membersOf, nameIn, objectOf } from "../json/text.js";
import { aboveCeiling, invalidState } from "../model/budget.js";
import type { Decision } from "../model/decision.js";
import type { Behaviour, StepContext } from "../model/plan.js";
import type { Failure, Run } from "../model/run.js";
import { CEILINGS } from "../support/ceilings.js";
import { quote } from "../support/errors.js";
import { childId, isKey, keyAddress } from "../support/ids.js";
import { trimmed } from "../support/strings.js";
import { compileTarget, mayStart } from "./children.js";
import { lacking } from "./state-keys.js";

/** Empty if the item has none. */
function keyOf({ prefix, field }: ChildKey, item: string): string {
  const json = field ? (isObject(item) ? new Map(membersOf(item)).get(field) : undefined) : item;
  const name = trimmed(nameIn(json) ?? "");
  const key = name ? (prefix + name).trim() : "";
  return isKey(key) ? key : "";
}

function keyless({ field }: ChildKey, keys: readonly string[]): Failure | undefined {
  const index = keys.indexOf("");
  if (index === -1) return undefined;
  const wanted = `a string or an integer${field ? ` under ${quote(field)}` : ""}, not blank and not too long`;
  return invalidState(`item ${String(index)} gives its run no key: it needs ${wanted}`);
}

export function startWorkflows(message: StartWorkflows, context: StepContext): Behaviour {
  const { itemsKey, groupKey, inheritState, childKey } = message;
  const resultKey = message.resultKey || "started_workflow_ids";
  const payloadKey = message.payloadKey || "item";
  const target = compileTarget(message, context);

  const itemsOf = ({ state }: Run): readonly string[] => state.items(itemsKey) ?? [];
  const keys = childKey && ((run: Run): string[] => itemsOf(run).map((item) => keyOf(childKey, item)));
  const inherited = ({ state }: Run): State =>
    inheritState ? state.without(itemsKey).without(resultKey) : State.EMPTY;
  const resultOf = (ids: readonly string[]): Member[] => [[resultKey, JSON.stringify(ids)]];
  const ownMembers = (item: string, index: number): Member[] => [
    ...(isObject(item) ? membersOf(item) : [[payloadKey, item] as const]),
    ["start_item_index", String(index)],
  ];

  function begin(decision: Decision, items: readonly string[]): void {
    const { run } = decision;
    const itemKeys = keys?.(run) ?? [];
    if (childKey && !run.progress.keySearch?.found) {
      if (!run.progress.keySearch && !decision.fail(keyless(childKey, itemKeys)))
        decision.emit({ type: "keysSought", note: true });
      return;
    }
    const idsByKey = new Map(run.progress.keySearch?.found);
    const base = inherited(run);
    const sizes = new Map<number, number>();
    const ids = items.map((item, index) => {
      const key = itemKeys[index];
      let id = key === undefined ? undefined : idsByKey.get(key);
      if (id !== undefined) return id;
      id = childId(run.id, run.visit, index, key && keyAddress(run.origin.namespace, key));
      if (key !== undefined) idsByKey.set(key, id);
      sizes.set(index, base.bytesWith(ownMembers(item, index)));
      return id;
    });
    if (decision.breaks("maxStartedWorkflows", run.usage.startedRuns + sizes.size)) return;
    if (
      decision.breaks("maxStateBytes", run.state.bytesWith(resultOf(ids))) ||
      !mayStart(decision, target, sizes)
    )
      return;
    decision.emit({
      type: "workflowsStarted",
      ids,
      group: groupKey,
      joined: ids.length - sizes.size || undefined,
    });
  }

  return {
    status: RunStatus.RUNNING,
    start: {
      target,
      keys,
      inputs(parent): (index: number) => string {
        const base = inherited(parent);
        const items = itemsOf(parent);
        return (index) => base.with(ownMembers(items[index] ?? "null", index)).json;
      },
    },
    mergedSoFar: ({ progress: { start } }) => (start?.ids.length ? objectOf(resultOf(start.ids)) : undefined),
    advance(decision): void {
      if (decision.outOfTransitions()) return;
      const { state } = decision.run;
      const { start } = decision.run.progress;
      const { startedRuns } = decision.run.usage;
      if (!start) {
        const items = state.items(itemsKey);
        if (!items) decision.fail(lacking(state, itemsKey, "a list"));
        else if (childKey || !decision.breaks("maxStartedWorkflows", startedRuns + items.length)) {
          if (!decision.fail(aboveCeiling("runs in one start", CEILINGS.runsPerStep, items.length)))
            begin(decision, items);
        }
      }
      if (decision.run.progress.start?.created)
        decision.completeStep(resultOf(decision.run.progress.start.ids));
    },
  };
}
