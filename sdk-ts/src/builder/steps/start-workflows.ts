import { checkKeys } from "../../checks.js";
import {
  type Definition,
  encodeRef,
  isDefinition,
  type StepDraft,
  type StepOptions,
  type WorkflowRef,
} from "../draft.js";
import type { ItemOf, Merge } from "../state-types.js";

export interface StartOptions<
  Group = string,
  Key = string,
  Payload = string,
  Inherit = boolean,
> extends StepOptions {
  /** Remembers the new runs, outside the state, for a later wait. */
  group?: Group;
  /** Where the new run ids go. Defaults to "started_workflow_ids". */
  resultKey?: Key;
  /** Where an item that is not an object goes in the child's state. Defaults to "item". */
  payloadKey?: Payload;
  /** Give each child the parent's state too, less the items and the result. */
  inheritState?: Inherit;
}

type FromItem<Item, Payload extends string> = Item extends readonly unknown[]
  ? Record<Payload, Item>
  : Item extends object
    ? Item
    : Record<Payload, Item>;

/** The state that a started run begins with. */
export type ChildInput<
  State,
  Items extends string,
  Key extends string,
  Payload extends string,
  Inherit,
> = Merge<
  [Inherit] extends [true] ? Omit<State, Items | Key> : object,
  FromItem<ItemOf<State, Items>, Payload> & { start_item_index: number }
>;

export function startWorkflowsStep(
  itemsKey: string,
  child: Definition | WorkflowRef,
  options: StartOptions,
): StepDraft {
  checkKeys("a start step", options, ["name", "group", "resultKey", "payloadKey", "inheritState"]);
  const { name, group: groupKey, ...rest } = options;
  const target = isDefinition(child)
    ? ({ case: "definition", value: child.definition } as const)
    : ({ case: "workflow", value: encodeRef(child) } as const);
  return {
    name,
    handlers: isDefinition(child) ? child.handlers : [],
    kind: { case: "startWorkflows", value: { itemsKey, target, groupKey, ...rest } },
  };
}
