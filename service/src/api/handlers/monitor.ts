import { create } from "@bufbuild/protobuf";
import * as pb from "@weir/sdk/proto";
import type { WorkflowName } from "../../engine/model/plan.js";
import { type Run, statusOf } from "../../engine/model/run.js";
import { invalid, Refusal } from "../../engine/support/errors.js";
import { takeBounded } from "../../runtime/replica.js";
import { sendingBytes } from "../admission.js";
import { onceSent } from "../route.js";
import type { RpcCall } from "../rpc-call.js";
import type { Place } from "../semaphore.js";
import { durationOf, timestampOf } from "../views/time.js";
import { fittedView, takeMessage, weigh } from "./messages.js";
import type { Services } from "./services.js";

const DEFAULT_PAGE = 100;
const LARGEST_PAGE = 1000;
const PAGE_BYTES = 4_000_000;
const HEARTBEAT_MS = 15_000;
/** A guess at a status without its state. */
const STATUS_BYTES = 1024;

export async function* watchRuns(
  { runtime, admission }: Services,
  request: pb.WatchRunsRequest,
  call: RpcCall,
): AsyncGenerator<pb.WatchRunsResponse> {
  const { host } = runtime.context;
  const namespace = call.namespace;
  const filter = {
    namespace,
    workflowName: request.workflowName || undefined,
    labels: Object.entries(request.labels),
  };
  const matches = (run: Run): boolean =>
    request.statuses.length === 0 || request.statuses.includes(statusOf(run));
  const $typeName = "weir.v1.WatchRunsResponse";
  const place = await call.room.enter();
  const feed = runtime.monitor.store.followHeaders(filter, request.cursor);
  let room: Place | undefined;
  try {
    let sentCursor = await feed.open();
    yield { $typeName, runs: [], cursor: sentCursor };
    for (let sentAt = host.monotonicMs(); !call.cancellation.cancelled;) {
      if (runtime.followers.draining)
        throw new Refusal("unavailable", "this replica is shutting down; watch again");
      const { runIds, cursor } = await feed.next();
      room = await admission.streamed.of(call).enterPatiently(0, sendingBytes(STATUS_BYTES * runIds.length));
      const unsent = await runtime.lister.show(namespace, runIds, matches, (run) => fittedView(run, false));
      room.resize(unsent.length > 0 ? sendingBytes(weigh(unsent)) : 0);
      if (unsent.length === 0 && host.monotonicMs() - sentAt < HEARTBEAT_MS) continue;
      do {
        const runs = takeMessage(unsent, weigh);
        if (unsent.length === 0) sentCursor = cursor;
        yield { $typeName, runs, cursor: sentCursor };
      } while (unsent.length > 0);
      room.leave();
      sentAt = host.monotonicMs();
    }
  } finally {
    onceSent(call, () => room?.leave());
    await feed.close().finally(() => onceSent(call, () => place.leave()));
  }
}

function readPageToken(token: string): WorkflowName | undefined {
  if (!token) return undefined;
  const [name, version] = /^[\w-]+\.[\w-]*$/.test(token) ? token.split(".") : [];
  if (name === undefined || version === undefined)
    throw invalid("page_token", "is not a next_page_token from ListWorkflows");
  return {
    name: Buffer.from(name, "base64url").toString(),
    version: Buffer.from(version, "base64url").toString(),
  };
}

export async function listWorkflows(
  { runtime }: Services,
  request: pb.ListWorkflowsRequest,
  call: RpcCall,
): Promise<pb.ListWorkflowsResponse> {
  const [namespace, after] = [call.namespace, readPageToken(request.pageToken)];
  const size = Math.min(request.pageSize || DEFAULT_PAGE, LARGEST_PAGE);
  const found = await call.admit(0, () => runtime.monitor.versions(namespace, after, size + 1));
  const last = found.length > size ? found[size - 1] : undefined;
  return create(pb.ListWorkflowsResponseSchema, {
    workflows: found
      .slice(0, size)
      .map(({ name, version, hash, isDefault }) => ({ name, version, definitionHash: hash, isDefault })),
    nextPageToken:
      last && [last.name, last.version].map((part) => Buffer.from(part).toString("base64url")).join("."),
  });
}

export async function listQueues(
  { runtime }: Services,
  _request: pb.ListQueuesRequest,
  call: RpcCall,
): Promise<pb.ListQueuesResponse> {
  const namespace = call.namespace;
  const found = await call.admit(0, () => runtime.monitor.queues(namespace));
  const queues = found
    .slice(0, LARGEST_PAGE)
    .map(({ queue, handler, waitingRuns, oldestAgeMs, workerCount }) => ({
      queue,
      handler,
      waitingRuns,
      oldestAge: waitingRuns > 0 ? durationOf(oldestAgeMs) : undefined,
      workerCount,
    }));
  return create(pb.ListQueuesResponseSchema, { queues });
}

export async function listWorkers(
  { runtime }: Services,
  _request: pb.ListWorkersRequest,
  call: RpcCall,
): Promise<pb.ListWorkersResponse> {
  const namespace = call.namespace;
  const found = await call.admit(0, () => runtime.monitor.workers(namespace));
  const workers = takeBounded(found, LARGEST_PAGE, PAGE_BYTES, weigh).map(
    ({ workerId, queue, handlers, load, seenMs }) => ({
      load: load && { ...load, longestTime: durationOf(load.longestMs) },
      workerId,
      queue,
      handlers: [...handlers],
      lastSeenTime: timestampOf(seenMs),
    }),
  );
  return create(pb.ListWorkersResponseSchema, { workers });
}
