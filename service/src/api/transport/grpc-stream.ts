import type { Http2Server, ServerHttp2Stream } from "node:http2";
import type { Server } from "@grpc/grpc-js";

/** grpc-js wraps a call once for its handler, and once for each interceptor. */
interface Wrapper {
  readonly call?: Wrapper;
  readonly nextCall?: Wrapper;
  readonly stream: ServerHttp2Stream;
}

/** grpc-js has no public way to close the stream of a call whose client is still sending, or is not reading. */
export function http2StreamOf(call: object): ServerHttp2Stream {
  const wrapper = call as Wrapper;
  const inner = wrapper.call ?? wrapper.nextCall;
  return inner ? http2StreamOf(inner) : wrapper.stream;
}

/** Nor has it a way to reach its sessions, or its streams before it has made calls of them. The server must be bound. */
export function http2ServersOf(server: Server): Iterable<Http2Server> {
  return (server as unknown as { http2Servers: Map<Http2Server, unknown> }).http2Servers.keys();
}
