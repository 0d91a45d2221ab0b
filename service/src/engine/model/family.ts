import { type Tree, treeOf } from "../support/tree.js";
import type { Appliers } from "./applier.js";
import { setProgress } from "./progress/progress.js";

/** Cancels those of the runs that this run started. Without ids, all that it started. */
export interface CancelOrder {
  readonly serial: number;
  readonly ids?: readonly string[] | undefined;
  readonly reason: string;
  readonly cascade: boolean;
  /** The key of the entry that undoes the one run that it cancels, should that have completed first. */
  readonly undoKey?: string | undefined;
}

/** A run that a handler has started, and that may not exist yet. */
export interface Birth {
  readonly hash: string;
  readonly input: string;
  readonly timeMs: number;
  readonly stepId: string;
}

/** What a run has had to do with other runs, over all its steps. */
export interface Family {
  /** The runs of every start, by its sequence. */
  readonly children: Tree<number, readonly string[]>;
  /** The runs of the latest start under each group key. */
  readonly groups: Tree<string, readonly string[]>;
  /** The last start that a cascade has covered. */
  readonly cascadedAt: number;
  readonly cancels: readonly CancelOrder[];
  /** By the ids of the runs. They are owed even after the step has ended. */
  readonly births: Tree<string, Birth>;
  /** Whether the run ever waited for runs, and so may have edges to clear away. */
  readonly hasWaited: boolean;
}

export const NO_FAMILY: Family = {
  children: treeOf(),
  groups: treeOf(),
  cascadedAt: 0,
  cancels: [],
  births: treeOf(),
  hasWaited: false,
};

export type FamilyEvent =
  | {
      type: "cancelsOwed";
      note: true;
      ids?: readonly string[];
      reason: string;
      cascade: boolean;
      abandons?: true;
      undoKey?: string;
    }
  | { type: "cancelsSent"; note: true };

export const familyAppliers: Appliers<FamilyEvent> = {
  cancelsOwed(run, { ids, reason, cascade, abandons, undoKey }) {
    const { family } = run;
    const { start } = run.progress;
    const cancels = [...family.cancels, { serial: ++run.serial, ids, reason, cascade, undoKey }];
    run.family = {
      ...family,
      cancels,
      cascadedAt: ids ? family.cascadedAt : (family.children.maxKey() ?? 0),
    };
    if (abandons && start) setProgress(run, { start: { ...start, abandoned: true } });
  },

  cancelsSent(run) {
    run.family = { ...run.family, cancels: run.family.cancels.slice(1) };
  },
};
