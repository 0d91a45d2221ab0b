import * as pb from "@weir/sdk/proto";
import type { Result } from "../../engine/commands/report.js";
import { invalid } from "../../engine/errors.js";
import { DEFAULT_QUEUE } from "../../engine/steps/task-plan.js";
import type { PollRequest } from "../../runtime/poll.js";
import { parseToken, type Token } from "../../runtime/tokens.js";
import type { TaskReport } from "../../runtime/workers.js";
import type { Call } from "../route.js";
import { namespaceOf, readDurationMs, validate } from "../validate.js";
import { taskView } from "../views/task-view.js";
import type { Services } from "./services.js";

const LONGEST_RELEASE_MS = 365 * 24 * 3_600_000;

function readPoll(
  namespace: string,
  { queue, workerId, handlers, maxTasks }: pb.PollTasksRequest,
): PollRequest {
  const costs = new Map(handlers.map(({ name, costUnits }) => [name, Number(costUnits)]));
  return { namespace, queue: queue || DEFAULT_QUEUE, workerId, costs, maxTasks };
}

function readToken(text: string, path: string): Token {
  const token = parseToken(text);
  if (!token) throw invalid(path, "is not the token of a leased task");
  return token;
}

function readResult({ outcome }: pb.TaskResult, path: string): Result {
  switch (outcome.case) {
    case "outputJson":
      return { kind: "output", json: outcome.value };
    case "error":
      return {
        kind: "error",
        message: outcome.value.message,
        stack: outcome.value.stack,
        permanent: outcome.value.permanent,
      };
    default:
      return {
        kind: "release",
        afterMs: readDurationMs(outcome.value, `${path}.release_after`, LONGEST_RELEASE_MS),
      };
  }
}

export async function pollTasks(
  { runtime, admission }: Services,
  request: pb.PollTasksRequest,
  call: Call,
): Promise<pb.PollTasksResponse> {
  validate(pb.PollTasksRequestSchema, request);
  const poll = readPoll(namespaceOf(call), request);
  const waitMs = readDurationMs(request.wait, "wait");
  const place = await admission.polls.of(call).enter();
  const tasks = await runtime.workers.poll(poll, waitMs, call.cancellation).finally(() => place.leave());
  // A claim or a lease that is refused ends a poll at once. Told that there are no tasks, a worker would not back off.
  if (tasks.length === 0 && runtime.health.refusal) throw runtime.health.refusal;
  return { $typeName: "weir.v1.PollTasksResponse", tasks: tasks.map(taskView) };
}

export async function reportTasks(
  { runtime, admission }: Services,
  request: pb.ReportTasksRequest,
  call: Call,
): Promise<pb.ReportTasksResponse> {
  validate(pb.ReportTasksRequestSchema, request);
  const namespace = namespaceOf(call);
  let bytes = 0;
  const reports = request.results.map((given, index): TaskReport => {
    const path = `results[${String(index)}]`;
    const result = readResult(given, path);
    bytes +=
      result.kind === "output"
        ? result.json.length
        : result.kind === "error"
          ? result.message.length + result.stack.length
          : 0;
    const costUnits = given.costUnits === undefined ? undefined : Number(given.costUnits);
    return {
      token: readToken(given.token, `${path}.token`),
      result,
      costUnits,
      interrupted: given.interrupted,
      stillRunning: given.stillRunning,
    };
  });
  const next = request.next && readPoll(namespace, request.next);
  const { cancellation } = call;
  const work = (): ReturnType<typeof runtime.workers.report> =>
    runtime.workers.report(namespace, reports, next, cancellation);
  // After a time-out the worker will not see what is leased for it, just as if it had gone.
  const { stale, tasks } = await admission.run(
    admission.results.of(call),
    bytes,
    work,
    reports.length,
    cancellation.cancel.bind(cancellation),
  );
  return {
    $typeName: "weir.v1.ReportTasksResponse",
    staleTokens: request.results.filter((_result, index) => stale[index]).map(({ token }) => token),
    tasks: tasks.map(taskView),
  };
}

export async function heartbeat(
  { runtime, admission }: Services,
  request: pb.HeartbeatRequest,
  call: Call,
): Promise<pb.HeartbeatResponse> {
  validate(pb.HeartbeatRequestSchema, request);
  const namespace = namespaceOf(call);
  const tokens = request.tokens.map((token, index) => readToken(token, `tokens[${String(index)}]`));
  const costs = request.costs.map(({ token, costUnits }, index) => ({
    token: readToken(token, `costs[${String(index)}].token`),
    costUnits: Number(costUnits),
  }));
  const { workers } = runtime;
  const beat = async (): Promise<boolean[]> => {
    // Costs go first, so that a worker hears at once if one has broken its run's budget.
    await Promise.all(costs.map(({ token, costUnits }) => workers.reportCost(namespace, token, costUnits)));
    return Promise.all(tokens.map((token) => workers.heartbeat(namespace, token)));
  };
  const stale = await admission.run(admission.results.of(call), 0, beat, tokens.length + costs.length);
  return {
    $typeName: "weir.v1.HeartbeatResponse",
    staleTokens: request.tokens.filter((_token, index) => stale[index]),
  };
}
