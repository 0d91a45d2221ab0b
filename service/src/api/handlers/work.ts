import { durationMs } from "@bufbuild/protobuf/wkt";
import * as pb from "@weir/sdk/proto";
import { invalid, Refusal } from "../../engine/support/errors.js";
import { formatToken, type Incoming, type Outgoing, type Session } from "../../runtime/replica.js";
import { sendingBytes } from "../admission.js";
import { onceSent } from "../route.js";
import type { RpcCall } from "../rpc-call.js";
import { validate } from "../validate.js";
import { replyView } from "../views/step-view.js";
import { taskView } from "../views/task-view.js";
import type { Services } from "./services.js";
import { bytesOfCall } from "./step-actions.js";
import { takeStepCall } from "./steps.js";
import { bytesOfReports, readCosts, readReports, readTokens, readWorker } from "./worker-messages.js";

/** With this many requests under way, the stream is read no further. */
const REQUESTS_AT_ONCE = 64;
/** How long a worker has to close a stream that has said `closing`. */
const CLOSE_WITHIN_MS = 4000;
const MAX_STEP_CALLS = 1000;
const MAX_STATE_CACHE_BYTES = 2 ** 32;

const NOT_CLOSED = new Refusal("unavailable", "the stream has ended; open another");

function readIncoming(request: pb.WorkRequest): Incoming {
  const { load } = request;
  return {
    slots: request.slots,
    load: load && {
      slots: load.slots,
      busySlots: load.busySlots,
      overdueSlots: load.overdueSlots,
      stalled: load.stalled,
      longestHandler: load.longestHandler,
      longestMs: load.longestTime ? Math.max(0, durationMs(load.longestTime)) : 0,
    },
    results: readReports(request.results),
    heartbeats: readTokens(request.heartbeats, "heartbeats"),
    costs: readCosts(request.costs),
    starting: readTokens(request.starting, "starting"),
  };
}

function responseOf({ tasks, stale, replies, acks, forgetRunIds, closing }: Outgoing): pb.WorkResponse {
  return {
    $typeName: "weir.v1.WorkResponse",
    tasks: tasks.map(({ task, update }) => taskView(task, update)),
    staleTokens: stale.map(formatToken),
    ackedIds: acks,
    forgetRunIds,
    closing,
    stepReplies: replies.map(replyView),
  };
}

/** Hands a worker's requests to its session until the worker has closed its side. Any failure ends the stream. */
async function readRequests(
  services: Services,
  session: Session,
  first: pb.WorkRequest,
  call: RpcCall,
  fail: (error: unknown) => void,
): Promise<void> {
  const { admission } = services;
  const underWay = new Set<Promise<unknown>>();
  const callStep = async (given: pb.StepCall): Promise<void> => {
    const { reply, held } = await takeStepCall(services, call, given);
    if (held) void held.then((later) => session.outbox.addReply(later));
    else session.outbox.addReply(reply);
  };
  const callSteps = (calls: readonly pb.StepCall[]): void => {
    if (calls.length > MAX_STEP_CALLS)
      throw invalid("step_calls", `must contain no more than ${String(MAX_STEP_CALLS)} items`);
    const bytes = calls.reduce((sum, given) => sum + bytesOfCall(given), 0);
    const called: Promise<unknown> = admission
      .run(admission.results.of(call), bytes, () => Promise.all(calls.map(callStep)), calls.length)
      .then(() => underWay.delete(called), fail);
    underWay.add(called);
  };
  const take = (request: pb.WorkRequest): void => {
    const incoming = readIncoming(request);
    if (request.stepCalls.length > 0) callSteps(request.stepCalls);
    const { slots, results, heartbeats, costs, starting } = incoming;
    const others = heartbeats.length + costs.length + starting.length;
    session.receive(incoming);
    const record = (): Promise<void> => session.record(incoming);
    const count = results.length + others;
    const recorded =
      count > 0
        ? admission.run(admission.results.of(call), bytesOfReports(results), record, count)
        : record();
    const acknowledged = recorded.then(() => {
      underWay.delete(acknowledged);
      if (request.id) session.outbox.addAck(request.id, others > 0 || slots !== undefined);
    }, fail);
    underWay.add(acknowledged);
  };
  take(first);
  for await (const request of call.requests as AsyncIterable<pb.WorkRequest>) {
    if (call.cancellation.cancelled) return;
    validate(pb.WorkRequestSchema, request);
    if (request.hello) throw invalid("hello", "belongs in the first request only");
    take(request);
    if (underWay.size >= REQUESTS_AT_ONCE) await Promise.race(underWay);
  }
  // A worker that has closed its side takes no more tasks, but has yet to hear what was recorded.
  session.end();
  await Promise.all(underWay);
}

export async function* work(
  services: Services,
  first: pb.WorkRequest,
  call: RpcCall,
): AsyncGenerator<pb.WorkResponse> {
  const { runtime } = services;
  if (!first.hello) throw invalid("hello", "is required in the first request");
  const worker = readWorker(call.namespace, first.hello);
  const place = await call.room.enter();
  let session: Session | undefined;
  let cancelTimer: (() => void) | undefined;
  let outcome = undefined as { error?: unknown } | undefined;
  const finish = (error?: unknown): void => {
    outcome ??= { error };
    session?.outbox.sendNow();
  };
  try {
    const cacheBytes = Math.min(Number(first.hello.stateCacheBytes), MAX_STATE_CACHE_BYTES);
    session = runtime.openSession(worker, cacheBytes, () => {
      if (!outcome) cancelTimer = runtime.context.host.setTimer(CLOSE_WITHIN_MS, () => finish(NOT_CLOSED));
    });
    if (runtime.followers.draining) session.close();
    call.cancellation.onCancel(() => {
      session?.end();
      finish();
    });
    readRequests(services, session, first, call, finish).then(() => finish(), finish);
    if (call.cancellation.cancelled) return;
    for (;;) {
      if (!outcome) await session.outbox.whenDue();
      if (outcome?.error) throw outcome.error as Error;
      if (call.cancellation.cancelled || (outcome && session.outbox.empty)) return;
      yield* send(services, session.take(), call);
    }
  } finally {
    cancelTimer?.();
    place.leave();
    session?.end();
  }
}

/** A large message holds room for as long as its worker has not read it. */
async function* send(
  { admission, runtime }: Services,
  message: Outgoing,
  call: RpcCall,
): AsyncGenerator<pb.WorkResponse> {
  const room = await admission.tasks
    .of(call)
    .enterPatiently(0, sendingBytes(message.bytes))
    .catch((error: unknown) => {
      runtime.workers.release(message.tasks.map(({ task }) => task));
      throw error;
    });
  let sent = false;
  try {
    yield responseOf(message);
    sent = true;
  } finally {
    if (sent) room.leave();
    else onceSent(call, () => room.leave());
  }
}
