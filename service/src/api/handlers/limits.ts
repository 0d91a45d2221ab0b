import { create } from "@bufbuild/protobuf";
import * as pb from "@weir/sdk/proto";
import { invalid } from "../../engine/errors.js";
import { EMPTY_ACCOUNT, SHARED, waitingIn } from "../../engine/permits/ledger.js";
import { type Caps, ledgerName, type Scope } from "../../engine/permits/permits.js";
import type { Call } from "../route.js";
import { namespaceOf, refuseUnknownFields, validate } from "../validate.js";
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
  { runtime, admission }: Services,
  request: pb.SetLimitRequest,
  call: Call,
): Promise<pb.SetLimitResponse> {
  validate(pb.SetLimitRequestSchema, request);
  refuseUnknownFields(pb.SetLimitRequestSchema, request, "request");
  const { maxTasks: tasks, maxCostUnits, maxTasksPerSecond: tasksPerSecond } = request.limit ?? {};
  const scope = readScope(request.limit?.scope, "limit.scope");
  const caps = { tasks, cost: maxCostUnits === undefined ? undefined : Number(maxCostUnits), tasksPerSecond };
  const namespace = namespaceOf(call);
  await admission.run(admission.commands.of(call), 0, () => runtime.limits.set(namespace, scope, caps));
  return create(pb.SetLimitResponseSchema);
}

export async function deleteLimit(
  { runtime, admission }: Services,
  request: pb.DeleteLimitRequest,
  call: Call,
): Promise<pb.DeleteLimitResponse> {
  validate(pb.DeleteLimitRequestSchema, request);
  const [namespace, scope] = [namespaceOf(call), readScope(request.scope, "scope")];
  await admission.run(admission.commands.of(call), 0, () => runtime.limits.set(namespace, scope, undefined));
  return create(pb.DeleteLimitResponseSchema);
}

export async function listLimits(
  { runtime, admission }: Services,
  _request: pb.ListLimitsRequest,
  call: Call,
): Promise<pb.ListLimitsResponse> {
  const namespace = namespaceOf(call);
  const { ledgers, settings } = runtime;
  const limits = await admission.run(admission.lists.of(call), 0, async () => {
    await settings.refresh();
    return Promise.all(
      runtime.limits.all(namespace).map(async ({ scope, caps }) => {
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
