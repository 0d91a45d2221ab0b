import type * as pb from "@weir/sdk/proto";
import type { LeasedTask, UndoOrder } from "../../engine/commands/lease.js";
import { formatToken, type StateUpdate } from "../../runtime/replica.js";
import { bigintIfSet, failureView } from "./run-view.js";
import { durationOf } from "./time.js";

function taskIdPrefix(runId: string, visit: number): string {
  return `${runId}-${String(visit)}-`;
}

function undoView(runId: string, { entry, ending, stoppedAt, fansOut }: UndoOrder): pb.Undo {
  const { from = 0, to = 0, except } = entry.items ?? {};
  const spared = new Set(except);
  const items = Array.from({ length: to - from }, (_, offset) => from + offset).filter(
    (item) => !spared.has(item),
  );
  const prefix = taskIdPrefix(runId, entry.visit);
  return {
    $typeName: "weir.v1.Undo",
    failure: ending.failure && failureView(ending.failure, stoppedAt),
    cancelReason: ending.failure ? "" : ending.reason,
    outcomeKnown: entry.result !== undefined,
    taskId: items.length === 1 ? prefix + items.join() : "",
    itemIndexes: fansOut ? items : [],
    taskIdPrefix: fansOut ? prefix : "",
  };
}

function updateView({ reset, members }: StateUpdate): pb.StateUpdate {
  return {
    $typeName: "weir.v1.StateUpdate",
    reset,
    members: members.map(([key, valueJson]) => ({
      $typeName: "weir.v1.StateMember",
      keyJson: JSON.stringify(key),
      valueJson,
    })),
  };
}

export function taskView(task: LeasedTask, update?: StateUpdate): pb.LeasedTask {
  const { runId, plan } = task;
  return {
    $typeName: "weir.v1.LeasedTask",
    token: formatToken(task),
    runId,
    step: task.step,
    handler: plan.handler,
    stateJson: update ? "" : task.state.json,
    stateUpdate: update && updateView(update),
    itemJson: task.itemJson,
    itemIndex: task.item,
    attempt: task.attempt,
    taskId: taskIdPrefix(runId, task.visit) + String(task.item),
    undo: task.undo && undoView(runId, task.undo),
    confirmStart: task.unconfirmed ?? false,
    suspicion: task.suspicion && { $typeName: "weir.v1.Suspicion", ...task.suspicion },
    traceparent: task.traceparent ?? "",
    hasStoredSteps: task.hasStoredSteps,
    costUnitsLeft: bigintIfSet(task.costLeft),
    lease: durationOf(plan.leaseMs),
    timeout: plan.timeoutMs === undefined ? undefined : durationOf(plan.timeoutMs),
  };
}
