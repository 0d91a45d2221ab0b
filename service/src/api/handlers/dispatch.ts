import * as pb from "@weir/sdk/proto";
import type { SendSignal } from "../../engine/commands/signal.js";
import { invalid } from "../../engine/errors.js";
import { type Limits, limitsOf } from "../../engine/limits.js";
import { owed } from "../../engine/owed.js";
import type { Head } from "../../runtime/head.js";
import type { RunRef } from "../../runtime/jobs.js";
import type { Dispatched, DispatchOrder, Target } from "../../runtime/starter.js";
import type { Call } from "../route.js";
import { namespaceOf, readData, readJson, readKey, refuseUnknownFields, validate } from "../validate.js";
import { actAndAnswer } from "./run-answer.js";
import type { Services } from "./services.js";

const FIRST_LOOK_MS = 1000;

/** Stands in for a definition, which is checked apart, while the rest of its request is. */
const CHECKED_APART = { case: "definitionHash", value: "0".repeat(64) } as const;

export function readLimits(budget: pb.Budget | undefined): Limits {
  if (budget) refuseUnknownFields(pb.BudgetSchema, budget, "budget");
  return limitsOf(budget);
}

/** The target, and what to count for a definition that came with the request. */
function readTarget({ plans }: Services, { target }: pb.DispatchRequest): [Target, bytes: number] {
  switch (target.case) {
    case "definition": {
      const { plan, bytes } = plans.check(target.value);
      return [{ kind: "plan", plan }, bytes];
    }
    case "workflow":
      return [{ kind: "name", ref: target.value }, 0];
    default:
      return [{ kind: "hash", hash: target.value ?? "" }, 0];
  }
}

function readSignal({ signal, idempotencyKey }: pb.DispatchRequest): SendSignal | undefined {
  if (!signal) return undefined;
  if (!idempotencyKey) throw invalid("signal", "needs an idempotency_key, which names the run to signal");
  return {
    kind: "signal",
    name: signal.name,
    data: readData(signal.payload.value, "signal.data"),
    signalId: signal.signalId,
  };
}

function hasLooked({ run }: Head): boolean {
  return !owed(run, 0).look;
}

async function start(
  { runtime, admission }: Services,
  call: Call,
  order: DispatchOrder,
  ref: RunRef,
  definitionBytes: number,
): Promise<Dispatched> {
  const dispatched = await admission.run(
    admission.dispatches.of(call),
    definitionBytes + order.input.length + (order.signal?.data.length ?? 0),
    () => runtime.starter.dispatch(order, ref),
  );
  if (!dispatched.created || hasLooked(dispatched.head)) return dispatched;
  // A run that begins with a wait should not be shown as waiting for runs that have long completed.
  const follower = runtime.followers.open(ref.address, call.cancellation, false);
  follower.saw(dispatched.head);
  const head = await follower.until(hasLooked, FIRST_LOOK_MS).finally(follower.close.bind(follower));
  return { ...dispatched, head: head ?? dispatched.head };
}

export async function dispatch(
  services: Services,
  request: pb.DispatchRequest,
  call: Call,
): Promise<pb.DispatchResponse> {
  const namespace = namespaceOf(call);
  const { value: input } = request.initialState;
  // Before the request is checked, which costs far more than refusing it.
  services.admission.checkRoomForRun(namespace, typeof input === "string" ? input.length : 0);
  validate(
    pb.DispatchRequestSchema,
    request.target.case === "definition"
      ? ({ ...request, target: CHECKED_APART } as pb.DispatchRequest)
      : request,
  );
  const [target, definitionBytes] = readTarget(services, request);
  const order: DispatchOrder = {
    namespace,
    target,
    input: readJson(input, "input"),
    key: request.idempotencyKey ? readKey(request.idempotencyKey) : undefined,
    labels: Object.entries(request.labels),
    limits: readLimits(request.budget),
    rejectMismatch: request.rejectMismatch,
    signal: readSignal(request),
    actor: call.actor,
    traceparent: call.traceparent,
  };
  const ref = services.runtime.starter.locate(order);
  return actAndAnswer(services, call, request, ref, async () => ({
    $typeName: "weir.v1.DispatchResponse" as const,
    ...(await start(services, call, order, ref, definitionBytes)),
  }));
}

export async function registerWorkflow(
  { runtime, admission, plans }: Services,
  { definition, makeDefault }: pb.RegisterWorkflowRequest,
  call: Call,
): Promise<pb.RegisterWorkflowResponse> {
  if (!definition) throw invalid("definition", "value is required");
  const namespace = namespaceOf(call);
  const { plan, bytes } = plans.check(definition);
  await admission.run(admission.commands.of(call), bytes, () =>
    runtime.definitions.register(namespace, plan, makeDefault),
  );
  return { $typeName: "weir.v1.RegisterWorkflowResponse", definitionHash: plan.hash };
}
