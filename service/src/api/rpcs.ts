import type { DescMethod, DescService, Message, MessageShape } from "@bufbuild/protobuf";
import {
  AdminService,
  MonitorService,
  Role,
  RunRight,
  WorkerService,
  WorkflowService,
} from "@weir/sdk/proto";
import { createRunToken, createToken, listTokens, revokeToken } from "./access/token-calls.js";
import type { Admission } from "./admission.js";
import { readArtifact, writeArtifact } from "./handlers/artifacts.js";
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
import { callStep, listSteps } from "./handlers/steps.js";
import { readStream } from "./handlers/stream.js";
import { watchRun } from "./handlers/watch.js";
import { work } from "./handlers/work.js";
import { heartbeat, pollTasks, reportTasks } from "./handlers/worker-calls.js";
import type { RpcCall } from "./rpc-call.js";
import type { Semaphore } from "./semaphore.js";

const { READ, DISPATCH, WORK, ADMIN } = Role;
const { STREAM, STATUS, SIGNAL, ANSWER, STATE } = RunRight;

type Handler<In, Out> = (services: Services, request: In, call: RpcCall) => Out;

export interface Rpc<In = Message, Out = unknown> {
  readonly handler: Handler<In, Out>;
  /** Any one of these allows it, and so does admin. */
  readonly roles: readonly Role[];
  /** So does any one of these, in a token for the run that it names. */
  readonly rights?: readonly RunRight[];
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
    Service["method"][Name]["methodKind"] extends "unary" | "client_streaming"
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
  signal: { handler: signal, roles: [DISPATCH], rights: [SIGNAL], room: "commands" },
  answerGate: { handler: answerGate, roles: [DISPATCH], rights: [ANSWER], room: "commands" },
  cancelRun: { handler: cancelRun, roles: [DISPATCH], room: "commands" },
  retryRun: { handler: retryRun, roles: [DISPATCH], room: "commands" },
  pauseRun: { handler: pauseRun, roles: [DISPATCH], room: "commands" },
  resumeRun: { handler: resumeRun, roles: [DISPATCH], room: "commands" },
  setBudget: { handler: setBudget, roles: [ADMIN], room: "commands" },
  getRun: { handler: getRun, roles: [READ, DISPATCH], rights: [STATUS, STATE], room: "commands" },
  watchRun: { handler: watchRun, roles: [READ, DISPATCH], rights: [STATUS, STATE], room: "followers" },
  readStream: { handler: readStream, roles: [READ, DISPATCH], rights: [STREAM], room: "followers" },
  writeArtifact: { handler: writeArtifact, roles: [DISPATCH, WORK], room: "transfers" },
  readArtifact: { handler: readArtifact, roles: [READ, DISPATCH, WORK], room: "transfers" },
  createRunToken: { handler: createRunToken, roles: [DISPATCH], room: "commands" },
  listEvents: { handler: listEvents, roles: [READ, DISPATCH], room: "lists" },
  batch: { handler: batch, roles: [READ, DISPATCH], room: "commands", check: inHandler },
  listRuns: { handler: listRuns, roles: [READ], room: "lists" },
  exportRun: { handler: exportRun, roles: [READ], room: "exports" },
  getDefinition: { handler: getDefinition, roles: [READ], room: "commands" },

  work: { handler: work, roles: [WORK], room: "polls" },
  pollTasks: { handler: pollTasks, roles: [WORK], room: "polls" },
  reportTasks: { handler: reportTasks, roles: [WORK], room: "results" },
  heartbeat: { handler: heartbeat, roles: [WORK], room: "results" },
  callStep: { handler: callStep, roles: [WORK], room: "results" },
  listSteps: { handler: listSteps, roles: [WORK], room: "results" },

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
