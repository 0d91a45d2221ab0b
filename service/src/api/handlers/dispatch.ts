import * as pb from "@weir/sdk/proto";
import type { SendSignal } from "../../engine/commands/signal.js";
import { type BudgetLimits, limitsOf } from "../../engine/model/budget.js";
import { owesLook } from "../../engine/owed.js";
import { invalid } from "../../engine/support/errors.js";
import type { Dispatched, DispatchOrder, Revision, RunRef, Target } from "../../runtime/replica.js";
import type { RpcCall } from "../rpc-call.js";
import { readData, readJson, readKey, refuseUnknownFields, validate } from "../validate.js";
import { actAndAnswer } from "./run-answer.js";
import type { Services } from "./services.js";

const FIRST_LOOK_MS = 1000;

/** Stands in for a definition, which is checked apart, while the rest of its request is. */
const CHECKED_APART = { case: "definitionHash", value: "0".repeat(64) } as const;

export function readLimits(budget: pb.Budget | undefined): BudgetLimits {
  if (budget) refuseUnknownFields(pb.BudgetSchema, budget, "budget");
  return limitsOf(budget);
}

/** The target, and what to count for a definition that came with the request. */
export function readTarget(
  { plans }: Services,
  { target }: Pick<pb.DispatchRequest, "target">,
): [Target, bytes: number] {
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

function hasLooked({ run }: Revision): boolean {
  return !owesLook(run);
}

async function start(
  { runtime }: Services,
  call: RpcCall,
  order: DispatchOrder,
  ref: RunRef,
  definitionBytes: number,
): Promise<Dispatched> {
  const dispatched = await call.admit(
    definitionBytes + order.input.length + (order.signal?.data.length ?? 0),
    () => runtime.starter.dispatch(order, ref),
  );
  if (!dispatched.created || hasLooked(dispatched.revision)) return dispatched;
  // A run that begins with a wait should not be shown as waiting for runs that have long completed.
  const follower = runtime.followers.open(ref.address, call.cancellation, false);
  follower.saw(dispatched.revision);
  const revision = await follower.until(hasLooked, FIRST_LOOK_MS).finally(follower.close.bind(follower));
  return { ...dispatched, revision: revision ?? dispatched.revision };
}

export function checkDispatch({ admission }: Services, request: pb.DispatchRequest, call: RpcCall): void {
  const { value: input } = request.initialState;
  // Before the request is checked, which costs far more than refusing it.
  admission.checkRoomForRun(call.namespace, typeof input === "string" ? input.length : 0);
  const apart = request.target.case === "definition";
  validate(
    pb.DispatchRequestSchema,
    apart ? ({ ...request, target: CHECKED_APART } as pb.DispatchRequest) : request,
  );
}

export async function dispatch(
  services: Services,
  request: pb.DispatchRequest,
  call: RpcCall,
): Promise<pb.DispatchResponse> {
  const { namespace } = call;
  const [target, definitionBytes] = readTarget(services, request);
  const order: DispatchOrder = {
    namespace,
    target,
    input: readJson(request.initialState.value, "input"),
    key: request.idempotencyKey ? readKey(request.idempotencyKey) : undefined,
    labels: Object.entries(request.labels),
    limits: readLimits(request.budget),
    rejectMismatch: request.rejectMismatch,
    signal: readSignal(request),
    actor: call.actor,
    traceparent: call.traceparent,
  };
  services.requests.dropInput(call, request);
  const ref = services.runtime.starter.locate(order);
  return actAndAnswer(services, call, request, ref, async () => ({
    $typeName: "weir.v1.DispatchResponse" as const,
    ...(await start(services, call, order, ref, definitionBytes)),
  }));
}

export async function registerWorkflow(
  { runtime, plans }: Services,
  { definition, makeDefault }: pb.RegisterWorkflowRequest,
  call: RpcCall,
): Promise<pb.RegisterWorkflowResponse> {
  if (!definition) throw invalid("definition", "value is required");
  const namespace = call.namespace;
  const { plan, bytes } = plans.check(definition);
  await call.admit(bytes, () => runtime.definitions.register(namespace, plan, makeDefault));
  return { $typeName: "weir.v1.RegisterWorkflowResponse", definitionHash: plan.hash };
}
