import { create } from "@bufbuild/protobuf";
import { expect, test } from "@jest/globals";
import { FailureReason, UndoSchema } from "./proto.js";
import { toUndo } from "./undo.js";

test("an unknown outcome has a task's id, and no result", () => {
  const undo = toUndo(create(UndoSchema, { cancelReason: "why", taskId: "t" }), {});
  const ids = { taskId: "t", taskIds: ["t"], itemIndexes: [] };
  expect(undo).toEqual({ cause: "cancelled", reason: "why", outcomeKnown: false, ...ids });
});

test("each finished item has its task's id", () => {
  const failure = { reason: FailureReason.TASK_FAILED };
  const undo = create(UndoSchema, { failure, outcomeKnown: true, itemIndexes: [0, 2], taskIdPrefix: "t." });
  expect(toUndo(undo, { n: 1 })).toMatchObject({
    cause: "failed",
    failure: { reason: "task_failed" },
    result: { n: 1 },
    taskId: undefined,
    taskIds: ["t.0", "t.2"],
  });
});
