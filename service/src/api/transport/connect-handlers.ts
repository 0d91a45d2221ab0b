import type { DescMethodServerStreaming, DescMethodUnary, Message } from "@bufbuild/protobuf";
import { createConnectRouter, type HandlerContext } from "@connectrpc/connect";
import type { UniversalHandler } from "@connectrpc/connect/protocol";
import { Cancellation } from "../../runtime/cancellation.js";
import { MAX_REQUEST_BYTES, type Call, type Route } from "../route.js";
import { dropWhenStalled } from "./drop-when-stalled.js";
import { READ_OPTIONS } from "./requests.js";

/** The routes as Connect and gRPC-Web handlers, by path. */
export function connectHandlers(routes: readonly Route[], stallMs?: number): Map<string, UniversalHandler> {
  const router = createConnectRouter({
    grpc: false,
    readMaxBytes: MAX_REQUEST_BYTES,
    binaryOptions: READ_OPTIONS,
    jsonOptions: { ...READ_OPTIONS, ignoreUnknownFields: false },
  });
  for (const route of routes) {
    if (route.kind === "unary") {
      router.rpc(route.method as DescMethodUnary, async (request: Message, context: HandlerContext) => {
        const call = new ConnectCall(context);
        return route.handle(request, call).finally(() => (call.answered = true));
      });
    } else {
      router.rpc(
        route.method as DescMethodServerStreaming,
        async function* (request: Message, context: HandlerContext) {
          const call = new ConnectCall(context);
          yield* dropWhenStalled(route.handle(request, call), call.cancellation, stallMs);
          call.answered = true;
        },
      );
    }
  }
  return new Map(router.handlers.map((handler) => [handler.requestPath, handler]));
}

class ConnectCall implements Call {
  readonly cancellation = new Cancellation();
  /** Connect aborts every call's signal once it has been answered. */
  answered = false;

  constructor(private readonly context: HandlerContext) {
    if (context.signal.aborted) this.cancellation.cancel();
    context.signal.addEventListener("abort", () => {
      if (!this.answered) this.cancellation.cancel();
    });
  }

  header(name: string): string | undefined {
    return this.context.requestHeader.get(name) ?? undefined;
  }
}
