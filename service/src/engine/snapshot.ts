import { State } from "./json/state.js";
import type { Plan } from "./plan.js";
import { blankRun, type Run } from "./run.js";
import { isTree, treeOf } from "./tree.js";

// Users' text is only ever a string in here, never a key, so it cannot be taken for one of these tags.
interface Tagged {
  $state?: string;
  $tree?: [string | number, unknown][];
}

/** A run as text, to spare a load the replay of its history. */
export function toSnapshot(run: Run): string {
  return JSON.stringify({ ...run, plan: undefined }, (_key, value: unknown) => {
    if (value instanceof State) return { $state: value.json };
    return isTree(value) ? { $tree: value.toArray() } : value;
  });
}

export function fromSnapshot(text: string, plan: Plan): Run {
  const stored = JSON.parse(text, (_key, value: Tagged | null) => {
    if (value?.$state !== undefined) return State.of(value.$state);
    return value?.$tree ? treeOf(value.$tree) : value;
  }) as Run;
  return { ...blankRun(stored.id, plan, stored.origin), ...stored };
}
