import type { DescMethod, Message } from "@bufbuild/protobuf";
import { Refusal } from "../engine/support/errors.js";
import type { Runtime } from "../runtime/replica.js";
import { withCode } from "./access/caller.js";
import { Admission } from "./admission.js";
import { HeldRequests } from "./handlers/held-requests.js";
import type { Services } from "./handlers/services.js";
import { Intake, type OnRefusal } from "./intake.js";
import { Plans } from "./plans.js";
import type { Api, Call, Route } from "./route.js";
import { RpcCall } from "./rpc-call.js";
import { METHODS, rpcOf } from "./rpcs.js";
import { validate } from "./validate.js";

export function createApi(runtime: Runtime, onRefusal?: OnRefusal): Api {
  const admission = new Admission(runtime);
  const services: Services = {
    runtime,
    admission,
    plans: new Plans(runtime.cache),
    requests: new HeldRequests(admission),
    invoke(method, request, given): unknown {
      const { handler, room, check } = rpcOf(method);
      const call = new RpcCall(given, admission, admission[room]);
      if (check) check(services, request, call);
      else validate(method.input, request);
      return handler(services, request, call);
    },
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
    return services.invoke(method, request, call) as Out;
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
    return method.methodKind === "unary" || method.methodKind === "client_streaming"
      ? { kind: "unary", method, handle: unary }
      : { kind: "stream", method, handle: stream };
  }

  return {
    routes: METHODS.map(routeOf),
    intake: new Intake(admission, onRefusal),
    ready: () => health.ready && !runtime.followers.draining,
    drain: runtime.drain.bind(runtime),
    close: () => runtime.close(),
  };
}
