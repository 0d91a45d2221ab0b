import type { DescMethodServerStreaming, DescMethodUnary, Message } from "@bufbuild/protobuf";
import {
  Code,
  ConnectError,
  createConnectRouter,
  createContextKey,
  type HandlerContext,
} from "@connectrpc/connect";
import type { UniversalHandler } from "@connectrpc/connect/protocol";
import type { Cancellation } from "../../runtime/replica.js";
import { MAX_REQUEST_BYTES, type Route } from "../route.js";
import { cutOffWhenDropped, dropWhenStalled } from "./drop-when-stalled.js";
import { PortCall } from "./port-call.js";
import { READ_OPTIONS, takesStream } from "./requests.js";
import { sendableError } from "./sendable-error.js";

/** What a handler must know of the HTTP response, which Connect keeps from it. */
export const RESPONSE = createContextKey<{ closed: Cancellation; cutOff(): void } | undefined>(undefined);

/** The routes as Connect and gRPC-Web handlers, by path. */
export function connectHandlers(routes: readonly Route[], stallMs?: number): Map<string, UniversalHandler> {
  const router = createConnectRouter({
    grpc: false,
    readMaxBytes: MAX_REQUEST_BYTES,
    binaryOptions: READ_OPTIONS,
    jsonOptions: { ...READ_OPTIONS, ignoreUnknownFields: false },
  });
  for (const route of routes) {
    const { method } = route;
    if (takesStream(method))
      router.rpc({ ...method, methodKind: "server_streaming" } as DescMethodServerStreaming, () => {
        throw new ConnectError(
          `${method.name} takes a stream of requests, and so needs the gRPC port`,
          Code.Unimplemented,
        );
      });
    else if (route.kind === "unary")
      router.rpc(method as DescMethodUnary, (request, context) => answer(route, request, context));
    else
      router.rpc(method as DescMethodServerStreaming, (request, context) =>
        stream(route, request, context, stallMs),
      );
  }
  return new Map(router.handlers.map((handler) => [handler.requestPath, handler]));
}

async function answer(
  route: Route & { kind: "unary" },
  request: Message,
  context: HandlerContext,
): Promise<Message> {
  const call = new ConnectCall(context);
  try {
    return await route.handle(request, call);
  } catch (error) {
    throw sendableError(error);
  } finally {
    call.answered = true;
  }
}

async function* stream(
  route: Route & { kind: "stream" },
  request: Message,
  context: HandlerContext,
  stallMs: number | undefined,
): AsyncGenerator<Message> {
  const call = new ConnectCall(context);
  cutOffWhenDropped(route, call, () => context.values.get(RESPONSE)?.cutOff(), stallMs);
  try {
    yield* dropWhenStalled(route.handle(request, call), call.cancellation, stallMs);
  } catch (error) {
    throw sendableError(error);
  } finally {
    call.answered = true;
  }
}

class ConnectCall extends PortCall {
  readonly closed: Cancellation | undefined;

  constructor(private readonly context: HandlerContext) {
    super();
    this.closed = context.values.get(RESPONSE)?.closed;
    if (context.signal.aborted) this.abandoned();
    context.signal.addEventListener("abort", () => this.abandoned());
  }

  header(name: string): string | undefined {
    return this.context.requestHeader.get(name) ?? undefined;
  }
}
