import { State } from "./json/state.js";
import { EMPTY_LEDGER } from "./permits/ledger.js";
import type { Plan } from "./plan.js";
import { blankRun, type Run } from "./run.js";
import { isTree, treeOf } from "./tree.js";

/** Raise it with every change to the shape of `Run`. A snapshot of another version is passed over. */
const VERSION = 2;

// Users' text is only ever a string in here, never a key, so it cannot be taken for one of these tags.
interface Tagged {
  $state?: string;
  $tree?: [string | number, unknown][];
}

/** A run as text, to spare a load the replay of its history. */
export function toSnapshot(run: Run): string {
  return JSON.stringify({ version: VERSION, ...run, plan: undefined }, (_key, value: unknown) => {
    if (value instanceof State) return { $state: value.json };
    return isTree(value) ? { $tree: value.toArray() } : value;
  });
}

/** Undefined if the run must be rebuilt from its journal. */
export function fromSnapshot(text: string, plan: Plan): Run | undefined {
  const { version, ...stored } = JSON.parse(text, (_key, value: Tagged | null) => {
    if (value?.$state !== undefined) return State.of(value.$state);
    return value?.$tree ? treeOf(value.$tree) : value;
  }) as Run & { version?: number };
  const blank = blankRun(stored.id, plan, stored.origin);
  if (version === VERSION) return { ...blank, ...stored };
  if (!stored.ledger) return undefined;
  // A ledger's journal is either trimmed or very long, so its snapshots are carried over. Its fields are only added to.
  const { sequence, serial, visit } = stored;
  return { ...blank, sequence, serial, visit, ledger: { ...EMPTY_LEDGER, ...stored.ledger } };
}
