import type { DescMethod, Message } from "@bufbuild/protobuf";
import * as pb from "@weir/sdk/proto";
import { rpcOf } from "../rpcs.js";
import { type Caller, denied, roleName } from "./caller.js";
import { requireRight } from "./run-rights.js";

export function requireRole({ roles }: Caller, what: string, anyOf: readonly pb.Role[]): void {
  if (roles.some((role) => role === pb.Role.ADMIN || anyOf.includes(role))) return;
  throw denied(`${what} needs the role ${anyOf.map(roleName).join(" or ")}, which this token lacks`);
}

export function requireRolesFor(caller: Caller, method: DescMethod, request: Message): void {
  if (caller.run) return requireRight(caller.run, method, request);
  const { roles } = rpcOf(method);
  requireRole(caller, method.name, roles);
  if (
    method === pb.WorkflowService.method.readArtifact ||
    method === pb.WorkflowService.method.writeArtifact
  ) {
    // A worker reaches only the runs whose tasks it holds.
    const isLease = (request as pb.ReadArtifactRequest).artifact?.run.case === "token";
    const what = `${method.name} ${isLease ? "with a task's token" : "by a run's id or key"}`;
    requireRole(
      caller,
      what,
      roles.filter((role) => (role === pb.Role.WORK) === isLease),
    );
  }
  if (method !== pb.WorkflowService.method.batch) return;
  for (const { call } of (request as pb.BatchRequest).calls)
    if (call.case)
      requireRole(caller, "a call of the Batch", rpcOf(pb.WorkflowService.method[call.case]).roles);
}
