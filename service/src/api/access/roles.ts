import type { DescMethod, Message } from "@bufbuild/protobuf";
import * as pb from "@weir/sdk/proto";
import { type Caller, denied, roleName } from "./caller.js";

const { READ, DISPATCH, WORK, ADMIN } = pb.Role;

type Rpc =
  | keyof typeof pb.WorkflowService.method
  | keyof typeof pb.WorkerService.method
  | keyof typeof pb.AdminService.method
  | keyof typeof pb.MonitorService.method;

/** Any one of an RPC's roles allows it, and so does admin. An RPC without an entry does not compile. */
const ROLES: Record<Rpc, readonly pb.Role[]> = {
  registerWorkflow: [DISPATCH],
  dispatch: [DISPATCH],
  signal: [DISPATCH],
  answerGate: [DISPATCH],
  cancelRun: [DISPATCH],
  retryRun: [DISPATCH],
  pauseRun: [DISPATCH],
  resumeRun: [DISPATCH],
  getRun: [READ, DISPATCH],
  watchRun: [READ, DISPATCH],
  listEvents: [READ, DISPATCH],
  batch: [READ, DISPATCH],
  listRuns: [READ],
  exportRun: [READ],
  getDefinition: [READ],
  watchRuns: [READ],
  listWorkflows: [READ],
  listQueues: [READ],
  listWorkers: [READ],
  listLimits: [READ],
  getRetention: [READ],
  work: [WORK],
  pollTasks: [WORK],
  reportTasks: [WORK],
  heartbeat: [WORK],
  setBudget: [ADMIN],
  setLimit: [ADMIN],
  deleteLimit: [ADMIN],
  setRetention: [ADMIN],
  deleteRun: [ADMIN],
  createToken: [ADMIN],
  listTokens: [ADMIN],
  revokeToken: [ADMIN],
};

export function requireRole({ roles }: Caller, what: string, anyOf: readonly pb.Role[]): void {
  if (roles.some((role) => role === ADMIN || anyOf.includes(role))) return;
  throw denied(`${what} needs the role ${anyOf.map(roleName).join(" or ")}, which this token lacks`);
}

export function requireRolesFor(caller: Caller, method: DescMethod, request: Message): void {
  requireRole(caller, method.name, ROLES[method.localName as Rpc]);
  if (method !== pb.WorkflowService.method.batch) return;
  for (const { call } of (request as pb.BatchRequest).calls)
    if (call.case) requireRole(caller, "a call of the Batch", ROLES[call.case]);
}
