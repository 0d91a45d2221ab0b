import { type DescMethod, type Message, toBinary } from "@bufbuild/protobuf";
import {
  type Metadata,
  type sendUnaryData,
  Server,
  ServerCredentials,
  type ServerDuplexStream,
  type ServerReadableStream,
  type ServerUnaryCall,
  type ServerWritableStream,
} from "@grpc/grpc-js";
import type { EventEmitter } from "node:events";
import { constants } from "node:http2";
import { promisify } from "node:util";
import { Cancellation } from "../../runtime/replica.js";
import { type Api, MAX_REQUEST_BYTES, type Route } from "../route.js";
import { keepPingingWhileClosing } from "./connection-age.js";
import { cutOffWhenDropped, dropWhenStalled } from "./drop-when-stalled.js";
import { addHealth, addReflection } from "./grpc-discovery.js";
import { intakeInterceptor, shedEarly } from "./grpc-intake.js";
import { toGrpcStatus } from "./grpc-status.js";
import { http2StreamOf } from "./grpc-stream.js";
import { PortCall } from "./port-call.js";
import { address, listenError, type Port, type PortOptions } from "./port.js";
import { decodeRequest, firstOf, requestsOf } from "./requests.js";

/** Serves the routes over gRPC, with reflection and the standard health service. */
export async function listenGrpc(api: Api, options: PortOptions): Promise<Port> {
  const methods = new Map(api.routes.map(({ method }) => [pathOf(method), method]));
  // Channelz stays on: without it, forceShutdown closes no connections.
  const server = new Server({
    // Past this, grpc-js answers RESOURCE_EXHAUSTED itself. The margin leaves most refusals to decodeRequest.
    "grpc.max_receive_message_length": 4 * MAX_REQUEST_BYTES,
    // Finds clients that vanished, whose polls would otherwise go on leasing tasks.
    "grpc.keepalive_time_ms": options.keepaliveMs ?? 30_000,
    "grpc.keepalive_timeout_ms": options.keepaliveMs ?? 20_000,
    // A client looks its name up again, or passes its balancer again, only when it has to connect anew.
    "grpc.max_connection_age_ms": options.connectionAgeMs,
    interceptors: api.intake ? [intakeInterceptor(api.intake, methods)] : [],
  });
  for (const route of api.routes) register(server, route, options.stallMs);
  const services = [...new Set(api.routes.map((route) => route.method.parent))];
  addReflection(server, services);
  const stopHealth = addHealth(server, services, () => api.ready());

  const bind = promisify(server.bindAsync.bind(server));
  const port = await bind(address(options), credentialsOf(options)).catch((error: unknown) => {
    stopHealth();
    throw listenError("gRPC", options, error as Error);
  });
  keepPingingWhileClosing(server);
  if (api.intake) shedEarly(server, api.intake, methods);

  async function close(graceMs: number): Promise<void> {
    stopHealth();
    await new Promise<unknown>((resolve) => {
      setTimeout(resolve, graceMs).unref();
      server.tryShutdown(resolve);
    });
    server.forceShutdown();
  }
  return { port, close };
}

function credentialsOf({ tls }: PortOptions): ServerCredentials {
  if (!tls) return ServerCredentials.createInsecure();
  const identity = { cert_chain: tls.cert, private_key: tls.key };
  return ServerCredentials.createSsl(tls.clientCa ?? null, [identity], tls.clientCa !== undefined);
}

function pathOf({ parent, name }: DescMethod): string {
  return `/${parent.typeName}/${name}`;
}

type OneAnswerCall = ServerUnaryCall<Buffer, Message> | ServerReadableStream<Buffer, Message>;

function register(server: Server, route: Route, stallMs: number | undefined): void {
  const { output } = route.method;
  const path = pathOf(route.method);
  const serialize = (message: Message): Buffer => {
    const bytes = toBinary(output, message);
    return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  };
  // Requests are decoded in the handler: grpc-js reports a deserializer's failure as INTERNAL.
  const keepBytes = (bytes: Buffer): Buffer => bytes;
  if (route.kind === "unary") {
    const handler = (grpc: OneAnswerCall, respond: sendUnaryData<Message>): void =>
      void answer(route, grpc, respond);
    server.register(
      path,
      handler,
      serialize,
      keepBytes,
      route.method.methodKind === "unary" ? "unary" : "clientStream",
    );
  } else if (route.method.methodKind === "bidi_streaming") {
    const handler = (grpc: ServerDuplexStream<Buffer, Message>): void => void stream(route, grpc, stallMs);
    server.register(path, handler, serialize, keepBytes, "bidi");
  } else {
    const handler = (grpc: ServerWritableStream<Buffer, Message>): void => void stream(route, grpc, stallMs);
    server.register(path, handler, serialize, keepBytes, "serverStream");
  }
}

class GrpcCall extends PortCall {
  readonly closed = new Cancellation();
  requests: AsyncGenerator<Message> | undefined;

  constructor(private readonly grpc: EventEmitter & { metadata: Metadata }) {
    super();
    // After an answer, this comes only once the answer has been written.
    grpc.on("cancelled", () => {
      this.abandoned();
      this.closed.cancel();
    });
  }

  header(name: string): string | undefined {
    const values = this.grpc.metadata.get(name);
    return values.length === 0 ? undefined : values.join(", ");
  }
}

async function answer(
  route: Route & { kind: "unary" },
  grpc: OneAnswerCall,
  respond: sendUnaryData<Message>,
): Promise<void> {
  const call = new GrpcCall(grpc);
  try {
    const { input } = route.method;
    const request =
      "read" in grpc
        ? await firstOf((call.requests = requestsOf(input, grpc)))
        : decodeRequest(input, grpc.request);
    respond(null, await route.handle(request, call));
  } catch (error) {
    respond(toGrpcStatus(error));
    // A stream that is not read to its end is never freed, and its caller would go on sending.
    if ("read" in grpc) setImmediate(() => http2StreamOf(grpc.resume()).resume().close());
  }
  call.answered = true;
}

async function stream(
  route: Route & { kind: "stream" },
  grpc: ServerWritableStream<Buffer, Message> | ServerDuplexStream<Buffer, Message>,
  stallMs: number | undefined,
): Promise<void> {
  const call = new GrpcCall(grpc);
  // gRPC maps this code, and no other, to UNAVAILABLE.
  cutOffWhenDropped(route, call, () => http2StreamOf(grpc).close(constants.NGHTTP2_REFUSED_STREAM), stallMs);
  try {
    const { input } = route.method;
    const request =
      "read" in grpc
        ? await firstOf((call.requests = requestsOf(input, grpc)))
        : decodeRequest(input, grpc.request);
    const messages = route.handle(request, call);
    for await (const message of dropWhenStalled(messages, call.cancellation, stallMs)) {
      await new Promise((resolve) => grpc.write(message, resolve));
    }
    grpc.end();
  } catch (error) {
    grpc.emit("error", toGrpcStatus(error));
  }
  call.answered = true;
}
