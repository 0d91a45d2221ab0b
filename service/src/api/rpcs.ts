import type { DescMethod, DescService, Message, MessageShape } from "@bufbuild/protobuf";
import { AdminService, MonitorService, Role, WorkerService, WorkflowService } from "@weir/sdk/proto";
import { createToken, listTokens, revokeToken } from "./access/token-calls.js";
import type { Admission } from "./admission.js";
import { batch } from "./handlers/batch.js";
import { checkDispatch, dispatch, registerWorkflow } from "./handlers/dispatch.js";
import { deleteLimit, listLimits, setLimit } from "./handlers/limits.js";
import { listRuns } from "./handlers/list.js";
import { listQueues, listWorkers, listWorkflows, watchRuns } from "./handlers/monitor.js";
import { exportRun, getDefinition, listEvents } from "./handlers/records.js";
import { deleteRun, getRetention, setRetention } from "./handlers/retention.js";
import {
  answerGate,
  cancelRun,
  getRun,
  pauseRun,
  resumeRun,
  retryRun,
  setBudget,
  signal,
} from "./handlers/run-calls.js";
import type { Services } from "./handlers/services.js";
import { watchRun } from "./handlers/watch.js";
import { work } from "./handlers/work.js";
import { heartbeat, pollTasks, reportTasks } from "./handlers/worker-calls.js";
import type { RpcCall } from "./rpc-call.js";
import type { Semaphore } from "./semaphore.js";

const { READ, DISPATCH, WORK, ADMIN } = Role;

type Handler<In, Out> = (services: Services, request: In, call: RpcCall) => Out;

export interface Rpc<In = Message, Out = unknown> {
  readonly handler: Handler<In, Out>;
  /** Any one of these allows it, and so does admin. */
  readonly roles: readonly Role[];
  /** The bound that its calls count against. */
  readonly room: {
    [Name in keyof Admission]: Admission[Name] extends Semaphore ? Name : never;
  }[keyof Admission];
  /** In place of the rules that the contract declares for its request. */
  readonly check?: Handler<In, void>;
}

/** An entry for each of a service's methods, so that a method without one does not compile. */
type Rpcs<Service extends DescService> = {
  [Name in keyof Service["method"]]: Rpc<
    MessageShape<Service["method"][Name]["input"]>,
    Service["method"][Name]["methodKind"] extends "unary"
      ? Promise<MessageShape<Service["method"][Name]["output"]>>
      : AsyncIterable<MessageShape<Service["method"][Name]["output"]>>
  >;
};

/** A definition is checked once for all the requests that have it, and each call of a batch on its own. */
function inHandler(): void {}

const RPCS: Rpcs<typeof WorkflowService> &
  Rpcs<typeof WorkerService> &
  Rpcs<typeof MonitorService> &
  Rpcs<typeof AdminService> = {
  registerWorkflow: { handler: registerWorkflow, roles: [DISPATCH], room: "commands", check: inHandler },
  dispatch: { handler: dispatch, roles: [DISPATCH], room: "dispatches", check: checkDispatch },
  signal: { handler: signal, roles: [DISPATCH], room: "commands" },
  answerGate: { handler: answerGate, roles: [DISPATCH], room: "commands" },
  cancelRun: { handler: cancelRun, roles: [DISPATCH], room: "commands" },
  retryRun: { handler: retryRun, roles: [DISPATCH], room: "commands" },
  pauseRun: { handler: pauseRun, roles: [DISPATCH], room: "commands" },
  resumeRun: { handler: resumeRun, roles: [DISPATCH], room: "commands" },
  setBudget: { handler: setBudget, roles: [ADMIN], room: "commands" },
  getRun: { handler: getRun, roles: [READ, DISPATCH], room: "commands" },
  watchRun: { handler: watchRun, roles: [READ, DISPATCH], room: "followers" },
  listEvents: { handler: listEvents, roles: [READ, DISPATCH], room: "lists" },
  batch: { handler: batch, roles: [READ, DISPATCH], room: "commands", check: inHandler },
  listRuns: { handler: listRuns, roles: [READ], room: "lists" },
  exportRun: { handler: exportRun, roles: [READ], room: "exports" },
  getDefinition: { handler: getDefinition, roles: [READ], room: "commands" },

  work: { handler: work, roles: [WORK], room: "polls" },
  pollTasks: { handler: pollTasks, roles: [WORK], room: "polls" },
  reportTasks: { handler: reportTasks, roles: [WORK], room: "results" },
  heartbeat: { handler: heartbeat, roles: [WORK], room: "results" },

  watchRuns: { handler: watchRuns, roles: [READ], room: "feeds" },
  listWorkflows: { handler: listWorkflows, roles: [READ], room: "lists" },
  listQueues: { handler: listQueues, roles: [READ], room: "lists" },
  listWorkers: { handler: listWorkers, roles: [READ], room: "lists" },

  listLimits: { handler: listLimits, roles: [READ], room: "lists" },
  getRetention: { handler: getRetention, roles: [READ], room: "commands" },
  setLimit: { handler: setLimit, roles: [ADMIN], room: "commands" },
  deleteLimit: { handler: deleteLimit, roles: [ADMIN], room: "commands" },
  setRetention: { handler: setRetention, roles: [ADMIN], room: "commands" },
  deleteRun: { handler: deleteRun, roles: [ADMIN], room: "commands" },
  createToken: { handler: createToken, roles: [ADMIN], room: "lists" },
  listTokens: { handler: listTokens, roles: [ADMIN], room: "lists" },
  revokeToken: { handler: revokeToken, roles: [ADMIN], room: "commands" },
};

export const METHODS = [WorkflowService, WorkerService, MonitorService, AdminService].flatMap(
  ({ methods }) => methods,
);

export function rpcOf({ localName }: DescMethod): Rpc {
  return RPCS[localName as keyof typeof RPCS] as Rpc;
}
