import type { Entity } from "./entity.js";
import { State } from "./json/state.js";
import { isTree, treeOf } from "./support/tree.js";

/** Raise it with every change to the shape of `Run`. A run's snapshot of another version is passed over. */
const VERSION = 6;

// Users' text is only ever a string in here, never a key, so it cannot be taken for one of these tags.
interface Tagged {
  $state?: string;
  $tree?: [string | number, unknown][];
}

/** A run or a ledger as text, to spare a load the replay of its history. */
export function toSnapshot(entity: Entity): string {
  return JSON.stringify({ version: VERSION, ...entity, plan: undefined }, (_key, value: unknown) => {
    if (value instanceof State) return { $state: value.json };
    return isTree(value) ? { $tree: value.toArray() } : value;
  });
}

/** `blank` is the run or the ledger before its first event. Undefined if it must be rebuilt from its journal. */
export function fromSnapshot<E extends Entity>(text: string, blank: E): E | undefined {
  const { version, ...stored } = JSON.parse(text, (_key, value: Tagged | null) => {
    if (value?.$state !== undefined) return State.of(value.$state);
    return value?.$tree ? treeOf(value.$tree) : value;
  }) as { version?: number; serial: number; ledger?: object };
  if (blank.kind === "run") return version === VERSION ? { ...blank, ...stored } : undefined;
  // A ledger's journal may be trimmed, so its snapshots are never passed over, and its fields are only added to.
  // Format 1 has them inside a run.
  return stored.ledger ? { ...blank, ...stored.ledger, serial: stored.serial } : { ...blank, ...stored };
}
