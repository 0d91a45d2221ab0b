import type { DescMethod, DescService, Message, MessageShape } from "@bufbuild/protobuf";
import { AdminService, MonitorService, WorkerService, WorkflowService } from "@weir/sdk/proto";
import { Refusal } from "../engine/errors.js";
import type { Runtime } from "../runtime/runtime.js";
import { withCode } from "./access/caller.js";
import { createToken, listTokens, revokeToken } from "./access/token-calls.js";
import { Admission } from "./admission.js";
import { batch } from "./handlers/batch.js";
import { dispatch, registerWorkflow } from "./handlers/dispatch.js";
import { HeldRequests } from "./handlers/held-requests.js";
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
import { Intake, type OnRefusal } from "./intake.js";
import { Plans } from "./plans.js";
import type { Api, Call, Route } from "./route.js";

type Handler<In, Out> = (services: Services, request: In, call: Call) => Out;

/** A handler for each of a service's methods, so that a method without one does not compile. */
type Handlers<Service extends DescService> = {
  [Name in keyof Service["method"]]: Handler<
    MessageShape<Service["method"][Name]["input"]>,
    Service["method"][Name]["methodKind"] extends "unary"
      ? Promise<MessageShape<Service["method"][Name]["output"]>>
      : AsyncIterable<MessageShape<Service["method"][Name]["output"]>>
  >;
};

const HANDLERS: Handlers<typeof WorkflowService> &
  Handlers<typeof WorkerService> &
  Handlers<typeof MonitorService> &
  Handlers<typeof AdminService> = {
  registerWorkflow,
  dispatch,
  signal,
  getRun,
  watchRun,
  listRuns,
  cancelRun,
  retryRun,
  setBudget,
  batch,
  answerGate,
  pauseRun,
  resumeRun,
  listEvents,
  exportRun,
  getDefinition,
  createToken,
  listTokens,
  revokeToken,
  setLimit,
  deleteLimit,
  listLimits,
  setRetention,
  getRetention,
  deleteRun,
  watchRuns,
  listWorkflows,
  listQueues,
  listWorkers,
  work,
  pollTasks,
  reportTasks,
  heartbeat,
};

export function createApi(runtime: Runtime, onRefusal?: OnRefusal): Api {
  const admission = new Admission(runtime);
  const services: Services = {
    runtime,
    admission,
    plans: new Plans(runtime.cache),
    requests: new HeldRequests(admission),
  };
  const { health } = runtime;
  const { log } = runtime.context;

  function begin<Out>(method: DescMethod, request: Message, call: Call): Out {
    if (health.newerFormat !== undefined)
      throw new Refusal(
        "unavailable",
        "a newer release of Weir has upgraded the database; try another replica",
      );
    if (runtime.followers.draining)
      throw new Refusal("unavailable", "this replica is shutting down; try again");
    return (HANDLERS[method.localName as keyof typeof HANDLERS] as Handler<Message, Out>)(
      services,
      request,
      call,
    );
  }

  function routeOf(method: DescMethod): Route {
    async function unary(request: Message, call: Call): Promise<Message> {
      try {
        return await begin<Promise<Message>>(method, request, call);
      } catch (error) {
        throw withCode(error, log);
      }
    }
    async function* stream(request: Message, call: Call): AsyncGenerator<Message> {
      try {
        yield* begin<AsyncIterable<Message>>(method, request, call);
      } catch (error) {
        throw withCode(error, log);
      }
    }
    return method.methodKind === "unary"
      ? { kind: "unary", method, handle: unary }
      : { kind: "stream", method, handle: stream };
  }

  return {
    routes: [
      ...WorkflowService.methods,
      ...WorkerService.methods,
      ...MonitorService.methods,
      ...AdminService.methods,
    ].map(routeOf),
    intake: new Intake(admission, onRefusal),
    ready: () => health.ready && !runtime.followers.draining,
    drain: runtime.drain.bind(runtime),
    close: () => runtime.close(),
  };
}
