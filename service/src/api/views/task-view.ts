import type * as pb from "@weir/sdk/proto";
import type { LeasedTask } from "../../engine/commands/lease.js";
import { formatToken } from "../../runtime/tokens.js";
import { durationOf } from "./time.js";

export function taskView(task: LeasedTask): pb.LeasedTask {
  const { runId, plan } = task;
  return {
    $typeName: "weir.v1.LeasedTask",
    token: formatToken(task),
    runId,
    step: task.step,
    handler: plan.handler,
    stateJson: task.stateJson,
    itemJson: task.itemJson,
    itemIndex: task.item,
    attempt: task.attempt,
    taskId: `${runId}-${String(task.visit)}-${String(task.item)}`,
    traceparent: task.traceparent ?? "",
    lease: durationOf(plan.leaseMs),
    timeout: plan.timeoutMs === undefined ? undefined : durationOf(plan.timeoutMs),
  };
}
