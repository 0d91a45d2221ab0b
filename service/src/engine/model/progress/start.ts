import type { Appliers } from "../applier.js";
import type { Draft } from "../run.js";
import { type Progress, setProgress } from "./progress.js";

/** The runs that one visit of a step has started. */
export interface Start {
  /** Of its workflowsStarted event. */
  readonly sequence: number;
  readonly timeMs: number;
  readonly ids: readonly string[];
  readonly group: string;
  readonly created: boolean;
  /** Its runs are no longer wanted. */
  readonly abandoned?: true;
}

/** Set while a start needs to know which of its keys are taken. */
export interface KeySearch {
  readonly found?: readonly (readonly [key: string, runId: string])[];
}

export type StartEvent =
  | { type: "keysSought"; note: true }
  | { type: "keysFound"; note: true; found: readonly (readonly [string, string])[] }
  | { type: "workflowsStarted"; ids: readonly string[]; group: string; joined?: number }
  | { type: "childrenCreated"; note: true; replaced?: readonly (readonly [string, string])[] };

/** The runs of a start must be created, or those that hold its keys be found. */
export function owesChildren({ start, keySearch }: Progress): boolean {
  return start?.created === false || (keySearch !== undefined && !keySearch.found);
}

function noteStart(run: Draft, start: Start, newRuns: number): void {
  setProgress(run, { start, keySearch: undefined });
  run.usage = { ...run.usage, startedRuns: run.usage.startedRuns + newRuns };
  if (start.group)
    run.family = { ...run.family, groups: run.family.groups.with(start.group, start.ids, true) };
}

export const startAppliers: Appliers<StartEvent> = {
  keysSought: (run) => setProgress(run, { keySearch: {} }),
  keysFound: (run, { found }) => setProgress(run, { keySearch: { found } }),

  workflowsStarted(run, { ids, group, joined = 0 }, timeMs) {
    const { sequence } = run;
    noteStart(run, { sequence, timeMs, ids, group, created: ids.length === joined }, ids.length - joined);
    if (ids.length > joined)
      run.family = { ...run.family, children: run.family.children.with(sequence, ids, true) };
  },

  childrenCreated(run, { replaced }) {
    const { start } = run.progress;
    if (!start) return;
    const actual = new Map(replaced);
    const ids = replaced ? start.ids.map((id) => actual.get(id) ?? id) : start.ids;
    noteStart(run, { ...start, ids, created: true }, -actual.size);
  },
};
