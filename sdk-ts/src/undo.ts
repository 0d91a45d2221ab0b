import { type Failure, toFailure } from "./client/run-info.js";
import type * as pb from "./proto.js";

type Cause =
  | { readonly cause: "cancelled"; readonly reason: string; readonly failure?: undefined }
  | { readonly cause: "failed"; readonly reason?: undefined; readonly failure: Failure };

type Knowledge<Result> =
  | {
      /** The work succeeded. */
      readonly outcomeKnown: true;
      /** What the work gave to merge into the state. The state itself may lack it. */
      readonly result: Result;
    }
  | {
      /** The work may or may not have taken effect: look it up by `taskId`. */
      readonly outcomeKnown: false;
      readonly result?: undefined;
    };

/** What a compensation undoes, and why. */
export type Undo<Result = unknown> = Cause &
  Knowledge<Result> & {
    /** The `id` of the task to undo. Undefined if there are several, or if the step has no tasks. */
    readonly taskId: string | undefined;
    /** The `id` of every task to undo. */
    readonly taskIds: readonly string[];
    /** The `itemIndex` of each, for a for-each or a parallel step. */
    readonly itemIndexes: readonly number[];
  };

export function toUndo(undo: pb.Undo, item: unknown): Undo {
  const { failure, cancelReason, taskId, itemIndexes, taskIdPrefix } = undo;
  const itemTaskIds = itemIndexes.map((index) => `${taskIdPrefix}${index}`);
  return {
    ...(failure
      ? { cause: "failed", failure: toFailure(failure) }
      : { cause: "cancelled", reason: cancelReason }),
    ...(undo.outcomeKnown ? { outcomeKnown: true, result: item } : { outcomeKnown: false }),
    taskId: taskId || undefined,
    taskIds: itemTaskIds.length === 0 && taskId ? [taskId] : itemTaskIds,
    itemIndexes,
  };
}
