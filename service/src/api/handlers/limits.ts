import { create } from "@bufbuild/protobuf";
import * as pb from "@weir/sdk/proto";
import { EMPTY_ACCOUNT, SHARED, waitingIn } from "../../engine/ledger/ledger.js";
import { type Caps, ledgerName, type Scope } from "../../engine/model/permits.js";
import { invalid } from "../../engine/support/errors.js";
import type { RpcCall } from "../rpc-call.js";
import { refuseUnknownFields } from "../validate.js";
import type { Services } from "./services.js";

function readScope(given: pb.LimitScope | undefined, path: string): Scope {
  if (given?.scope.case === undefined) throw invalid(path, "needs a queue or a group");
  if (given.value && given.scope.case === "queue") throw invalid(`${path}.value`, "is only for a group");
  return { kind: given.scope.case, name: given.scope.value, value: given.value };
}

function limitView({ kind, name, value }: Scope, { tasks, cost, tasksPerSecond }: Caps): pb.Limit {
  return create(pb.LimitSchema, {
    scope: { scope: { case: kind === "queue" ? kind : "group", value: name }, value },
    maxTasks: tasks,
    maxCostUnits: cost === undefined ? undefined : BigInt(cost),
    maxTasksPerSecond: tasksPerSecond,
  });
}

export async function setLimit(
  { runtime }: Services,
  request: pb.SetLimitRequest,
  call: RpcCall,
): Promise<pb.SetLimitResponse> {
  refuseUnknownFields(pb.SetLimitRequestSchema, request, "request");
  const { maxTasks: tasks, maxCostUnits, maxTasksPerSecond: tasksPerSecond } = request.limit ?? {};
  const scope = readScope(request.limit?.scope, "limit.scope");
  const caps = { tasks, cost: maxCostUnits === undefined ? undefined : Number(maxCostUnits), tasksPerSecond };
  const namespace = call.namespace;
  await call.admit(0, () => runtime.sharedLimits.set(namespace, scope, caps));
  return create(pb.SetLimitResponseSchema);
}

export async function deleteLimit(
  { runtime }: Services,
  request: pb.DeleteLimitRequest,
  call: RpcCall,
): Promise<pb.DeleteLimitResponse> {
  const [namespace, scope] = [call.namespace, readScope(request.scope, "scope")];
  await call.admit(0, () => runtime.sharedLimits.set(namespace, scope, undefined));
  return create(pb.DeleteLimitResponseSchema);
}

export async function listLimits(
  { runtime }: Services,
  _request: pb.ListLimitsRequest,
  call: RpcCall,
): Promise<pb.ListLimitsResponse> {
  const namespace = call.namespace;
  const { ledgers, settings } = runtime;
  const limits = await call.admit(0, async () => {
    await settings.refresh();
    return Promise.all(
      runtime.sharedLimits.all(namespace).map(async ({ scope, caps }) => {
        const ledger = await ledgers.read(namespace, ledgerName(scope));
        const { held } = ledger.accounts.get(SHARED) ?? EMPTY_ACCOUNT;
        return {
          limit: limitView(scope, caps),
          heldTasks: held.tasks,
          heldCostUnits: BigInt(held.cost),
          waitingRuns: waitingIn(ledger),
        };
      }),
    );
  });
  return create(pb.ListLimitsResponseSchema, { limits });
}
