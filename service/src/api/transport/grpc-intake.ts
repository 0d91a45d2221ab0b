import type { DescMethod } from "@bufbuild/protobuf";
import type { ConnectError } from "@connectrpc/connect";
import {
  type Server,
  ServerInterceptingCall,
  type ServerInterceptingCallInterface,
  type ServerInterceptor,
} from "@grpc/grpc-js";
import type { IncomingHttpHeaders, ServerHttp2Stream } from "node:http2";
import type { Intake } from "../intake.js";
import { DEFAULT_NAMESPACE, NAMESPACE_HEADER } from "../validate.js";
import { toGrpcStatus } from "./grpc-status.js";
import { http2ServersOf, http2StreamOf } from "./grpc-stream.js";
import { takesStream } from "./requests.js";

/** Answers a request whose body may still be on its way. */
function refuse(call: ServerInterceptingCallInterface, error: ConnectError): void {
  // A stream that is not read to its end is never freed.
  call.startRead();
  call.sendStatus(toGrpcStatus(error));
  // Otherwise the client of grpc-js would send all the rest.
  setImmediate(() => http2StreamOf(call).close());
}

/** Passes the requests of these methods, by path, through the intake. A handler sees only whole requests. */
export function intakeInterceptor(
  intake: Intake,
  methods: ReadonlyMap<string, DescMethod>,
): ServerInterceptor {
  return ({ path }, call) => {
    const method = methods.get(path);
    if (!method) return new ServerInterceptingCall(call);
    let refused = false;
    let end: ((arrived: boolean) => void) | undefined;
    return new ServerInterceptingCall(call, {
      start: (listen) =>
        listen({
          onReceiveMetadata(metadata, next): void {
            const [namespace = DEFAULT_NAMESPACE] = metadata.get(NAMESPACE_HEADER);
            end = intake.receive(method, String(namespace), (error) => {
              refused = true;
              refuse(call, error);
            });
            if (!refused) next(metadata);
          },
          onReceiveMessage(message, next): void {
            if (takesStream(method)) end?.(true);
            next(message);
          },
          onReceiveHalfClose(next): void {
            end?.(true);
            if (!refused) next();
          },
          onCancel: () => end?.(false),
        }),
    });
  };
}

/** Sheds a flood before grpc-js makes a call of each stream, which is most of what a refusal would cost. */
export function shedEarly(server: Server, intake: Intake, methods: ReadonlyMap<string, DescMethod>): void {
  for (const listener of http2ServersOf(server)) {
    const handlers = listener.listeners("stream");
    listener
      .removeAllListeners("stream")
      .on("stream", (stream: ServerHttp2Stream, headers: IncomingHttpHeaders) => {
        const method = methods.get(headers[":path"] ?? "");
        const error = method && intake.shed(method, String(headers[NAMESPACE_HEADER] ?? DEFAULT_NAMESPACE));
        if (!error) for (const handle of handlers) handle(stream, headers);
        else if (!stream.destroyed) {
          const status = { "grpc-status": error.code, "grpc-message": encodeURI(error.rawMessage) };
          // Node resets a stream that was answered and never read, so the client stops sending.
          stream
            .on("error", ignore)
            .respond({ "content-type": "application/grpc", ...status }, { endStream: true });
        }
      });
  }
}

function ignore(): void {
  // A caller that has gone needs no refusal.
}
