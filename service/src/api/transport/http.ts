import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import type { UniversalHandler } from "@connectrpc/connect/protocol";
import { universalRequestFromNodeRequest, universalResponseToNodeResponse } from "@connectrpc/connect-node";
import type { Api } from "../route.js";
import { connectHandlers } from "./connect-handlers.js";
import { checkedBody } from "./http-body.js";
import { foreignHeader, isLoopback } from "./local-only.js";
import { listenError, type Port, type PortOptions } from "./port.js";

/** Serves the routes over Connect and gRPC-Web on HTTP/1.1, and GET /readyz. */
export async function listenHttp(api: Api, options: PortOptions): Promise<Port> {
  const handlers = connectHandlers(api.routes, options.stallMs);
  // Idle connections outlast the 60 s after which proxies usually close theirs, so that none is closed mid-request.
  const server = createServer({ keepAlive: true, keepAliveInitialDelay: 30_000, keepAliveTimeout: 65_000 });
  await once(server.listen(options.port, options.host), "listening").catch((error: unknown) => {
    throw listenError("HTTP", options, error as Error);
  });
  const { address, port } = server.address() as AddressInfo;
  const localOnly = isLoopback(address);

  server.on("request", (request, response) => {
    const foreign = localOnly ? foreignHeader(request.headers) : undefined;
    const path = request.url?.split("?", 1)[0] ?? "";
    const handler = handlers.get(path);
    if (foreign) {
      const message = `this port listens on loopback, and refuses a request with a foreign ${foreign} header`;
      reply(response, 403, { code: "permission_denied", message });
    } else if (handler) {
      // Fails only when there is nobody left to answer, or the request is not HTTP that Connect can read.
      serve(handler, request, response).catch(() => response.destroy());
    } else if (path === "/readyz") {
      const ready = api.ready();
      reply(response, ready ? 200 : 503, { ready });
    } else {
      const message = "no such method; paths look like /weir.v1.WorkflowService/Dispatch";
      reply(response, 404, { code: "unimplemented", message });
    }
  });

  async function close(graceMs: number): Promise<void> {
    // Closing the server spares the connections that are busy at that moment, even after their calls end.
    const sweeper = setInterval(() => server.closeIdleConnections(), 20);
    const deadline = setTimeout(() => server.closeAllConnections(), graceMs);
    await once(server.close(), "close");
    clearInterval(sweeper);
    clearTimeout(deadline);
  }
  return { port, close };
}

async function serve(
  handler: UniversalHandler,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  const universal = universalRequestFromNodeRequest(request, response, undefined, undefined);
  const contentType = request.headers["content-type"] ?? "";
  // Otherwise Connect refuses a long body by its header, before checkedBody can.
  universal.header.delete("content-length");
  const answer = await handler({
    ...universal,
    body: checkedBody(request, contentType, handler.method.input),
  });
  if (answer.status === 415) {
    // Connect sends no body with this, and it is what curl gets when the header is forgotten.
    const expected = handler.method.methodKind === "unary" ? "application/json" : "application/connect+json";
    reply(response, 415, { code: "invalid_argument", message: `for JSON, send "Content-Type: ${expected}"` });
  } else {
    await universalResponseToNodeResponse(answer, response);
  }
}

function reply(response: ServerResponse, status: number, body: object): void {
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
}
