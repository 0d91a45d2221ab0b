import type * as pb from "@weir/sdk/proto";
import type { PollRequest } from "../../runtime/replica.js";
import type { RpcCall } from "../rpc-call.js";
import { readDurationMs } from "../validate.js";
import { taskView } from "../views/task-view.js";
import type { Services } from "./services.js";
import { bytesOfReports, readCosts, readReports, readTokens, readWorker } from "./worker-messages.js";

function readPoll(namespace: string, request: pb.PollTasksRequest): PollRequest {
  return { ...readWorker(namespace, request), maxTasks: request.maxTasks };
}

export async function pollTasks(
  { runtime }: Services,
  request: pb.PollTasksRequest,
  call: RpcCall,
): Promise<pb.PollTasksResponse> {
  const poll = readPoll(call.namespace, request);
  const waitMs = readDurationMs(request.wait, "wait");
  const place = await call.room.enter();
  const tasks = await runtime.workers.poll(poll, waitMs, call.cancellation).finally(() => place.leave());
  // A claim or a lease that is refused ends a poll at once. Told that there are no tasks, a worker would not back off.
  if (tasks.length === 0 && runtime.health.refusal) throw runtime.health.refusal;
  return { $typeName: "weir.v1.PollTasksResponse", tasks: tasks.map((task) => taskView(task)) };
}

export async function reportTasks(
  { runtime }: Services,
  request: pb.ReportTasksRequest,
  call: RpcCall,
): Promise<pb.ReportTasksResponse> {
  const namespace = call.namespace;
  const reports = readReports(request.results);
  const next = request.next && readPoll(namespace, request.next);
  const { cancellation } = call;
  const work = (): ReturnType<typeof runtime.workers.report> =>
    runtime.workers.report(namespace, reports, next, cancellation);
  // After a time-out the worker will not see what is leased for it, just as if it had gone.
  const { stale, tasks } = await call.admit(
    bytesOfReports(reports),
    work,
    reports.length,
    cancellation.cancel.bind(cancellation),
  );
  return {
    $typeName: "weir.v1.ReportTasksResponse",
    staleTokens: request.results.filter((_result, index) => stale[index]).map(({ token }) => token),
    tasks: tasks.map((task) => taskView(task)),
  };
}

export async function heartbeat(
  { runtime }: Services,
  request: pb.HeartbeatRequest,
  call: RpcCall,
): Promise<pb.HeartbeatResponse> {
  const namespace = call.namespace;
  const tokens = readTokens(request.tokens, "tokens");
  const costs = readCosts(request.costs);
  const { workers } = runtime;
  const beat = async (): Promise<boolean[]> => {
    // Costs go first, so that a worker hears at once if one has broken its run's budget.
    await Promise.all(costs.map((cost) => workers.reportCost(namespace, cost)));
    return Promise.all(tokens.map((token) => workers.heartbeat(namespace, token)));
  };
  const stale = await call.admit(0, beat, tokens.length + costs.length);
  return {
    $typeName: "weir.v1.HeartbeatResponse",
    staleTokens: request.tokens.filter((_token, index) => stale[index]),
  };
}
