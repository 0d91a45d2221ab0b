import type { DescMethod, Message } from "@bufbuild/protobuf";
import * as pb from "@weir/sdk/proto";
import { rpcOf } from "../rpcs.js";
import { type Caller, denied, roleName } from "./caller.js";

export function requireRole({ roles }: Caller, what: string, anyOf: readonly pb.Role[]): void {
  if (roles.some((role) => role === pb.Role.ADMIN || anyOf.includes(role))) return;
  throw denied(`${what} needs the role ${anyOf.map(roleName).join(" or ")}, which this token lacks`);
}

export function requireRolesFor(caller: Caller, method: DescMethod, request: Message): void {
  requireRole(caller, method.name, rpcOf(method).roles);
  if (method !== pb.WorkflowService.method.batch) return;
  for (const { call } of (request as pb.BatchRequest).calls)
    if (call.case)
      requireRole(caller, "a call of the Batch", rpcOf(pb.WorkflowService.method[call.case]).roles);
}
