import { checkKeys, ifSet } from "../../checks.js";
import {
  checkStep,
  type Definition,
  draftChild,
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
  /**
   * Gives each child an idempotency key: the prefix, then this field of its item, or the item itself.
   * A run that already holds the key takes the child's place.
   */
  childKey?: { prefix?: string; field?: string };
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
  checkStep("a start step", options, ["group", "resultKey", "payloadKey", "inheritState", "childKey"]);
  const { name, group: groupKey, resultKey, payloadKey, inheritState } = options;
  const childKey = ifSet(options.childKey, (key) => {
    checkKeys("childKey", key, ["prefix", "field"]);
    return { prefix: key.prefix, field: key.field };
  });
  const { target, handlers } = draftChild(child);
  const value = { itemsKey, target, groupKey, resultKey, payloadKey, inheritState, childKey };
  return { name, handlers, kind: { case: "startWorkflows", value } };
}
