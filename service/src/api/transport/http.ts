import { Code, ConnectError, createContextValues } from "@connectrpc/connect";
import { universalRequestFromNodeRequest, universalResponseToNodeResponse } from "@connectrpc/connect-node";
import type { UniversalHandler } from "@connectrpc/connect/protocol";
import { once } from "node:events";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import { createServer as createTlsServer } from "node:https";
import type { AddressInfo } from "node:net";
import { prometheusContentType } from "prom-client";
import { Cancellation } from "../../runtime/replica.js";
import type { Api } from "../route.js";
import { connectHandlers, RESPONSE } from "./connect-handlers.js";
import { endOldConnections } from "./connection-age.js";
import { admitPage, authorizationOf } from "./cross-origin.js";
import { dashboardFiles } from "./dashboard.js";
import { checkedBody } from "./http-body.js";
import { refuse, reply } from "./http-reply.js";
import { foreignHeader, isLoopback } from "./local-only.js";
import { PlainHttp } from "./plain-http.js";
import { listenError, type Port, type PortOptions } from "./port.js";

function serverFor({ tls }: PortOptions): Server {
  // Idle connections outlast the 60 s after which proxies usually close theirs, so that none is closed mid-request.
  const keepAlive = { keepAlive: true, keepAliveInitialDelay: 30_000, keepAliveTimeout: 65_000 };
  if (!tls) return createServer(keepAlive);
  const { cert, key, clientCa: ca } = tls;
  // Closing the server cannot cut a handshake off, so none may take longer than the grace of a shutdown.
  return createTlsServer({
    ...keepAlive,
    cert,
    key,
    ca,
    requestCert: ca !== undefined,
    handshakeTimeout: 5000,
  });
}

/** Serves the routes over Connect and gRPC-Web on HTTP/1.1, and streams, artifacts, /readyz, /metrics and the dashboard. */
export async function listenHttp(
  api: Api,
  options: PortOptions & { dashboardFolder?: string; allowedOrigins?: readonly string[] | undefined },
): Promise<Port> {
  const handlers = connectHandlers(api.routes, options.stallMs);
  const plain = new PlainHttp(api.routes, options.stallMs);
  const dashboard = dashboardFiles(options.dashboardFolder);
  const server = serverFor(options);
  if (options.connectionAgeMs) endOldConnections(server, options.connectionAgeMs);
  await once(server.listen(options.port, options.host), "listening").catch((error: unknown) => {
    throw listenError("HTTP", options, error as Error);
  });
  const { address, port } = server.address() as AddressInfo;
  // A foreign page has no token to send, and a proxy on this machine passes on names that are not loopback.
  const localOnly = isLoopback(address) && !api.authenticates;
  const scheme = options.tls ? "https" : "http";

  server.on("request", (request, response) => {
    const isPage = options.allowedOrigins?.includes(request.headers.origin ?? "") ?? false;
    const foreign = localOnly
      ? foreignHeader({ ...request.headers, ...(isPage && { origin: undefined }) }, scheme)
      : undefined;
    const path = request.url?.split("?", 1)[0] ?? "";
    const handler = handlers.get(path);
    if (foreign) {
      const hint =
        foreign === "Origin" ? "; a page needs a run token, and its origin in WEIR_ALLOWED_ORIGINS" : "";
      const message = `this port listens on loopback, and refuses a request with a foreign ${foreign} header${hint}`;
      reply(response, 403, { code: "permission_denied", message });
    } else if (
      isPage &&
      (handler ?? PlainHttp.serves(path)) &&
      !admitPage(request, response, handler ? request.headers.authorization : authorizationOf(request))
    ) {
      request.resume();
    } else if (PlainHttp.serves(path)) {
      void plain.serve(path, request, response);
    } else if (handler) {
      // Fails only when there is nobody left to answer, or the request is not HTTP that Connect can read.
      serve(handler, api, request, response).catch(() => response.destroy());
    } else if (path === "/readyz") {
      const ready = api.ready();
      reply(response, ready ? 200 : 503, { ready });
    } else if (path === "/metrics" && api.metrics) {
      api.metrics(request.headers.authorization).then(
        (text) => response.writeHead(200, { "content-type": prometheusContentType }).end(text),
        (error: unknown) => refuse(response, ConnectError.from(error, Code.Internal)),
      );
    } else {
      dashboard(request, response, () => notFound(request, response, path));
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
  { intake }: Api,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  const closed = new Cancellation();
  response.once("close", () => closed.cancel());
  const values = createContextValues().set(RESPONSE, { closed, cutOff: () => response.destroy() });
  const universal = universalRequestFromNodeRequest(request, response, undefined, values);
  // Otherwise Connect refuses a long body by its header, before checkedBody can.
  universal.header.delete("content-length");
  const answer = await handler({
    ...universal,
    body: checkedBody(request, handler.method, intake),
  });
  if (answer.status === 415) {
    // Connect sends no body with this, and it is what curl gets when the header is forgotten.
    const expected = handler.method.methodKind === "unary" ? "application/json" : "application/connect+json";
    reply(response, 415, { code: "invalid_argument", message: `for JSON, send "Content-Type: ${expected}"` });
  } else {
    await universalResponseToNodeResponse(answer, response);
  }
}

function notFound({ method }: IncomingMessage, response: ServerResponse, path: string): void {
  let message = "no such method; paths look like /weir.v1.WorkflowService/Dispatch";
  if (path === "/metrics") message = "metrics are off; set WEIR_METRICS=on";
  else if (path === "/" && method === "GET") message = "the dashboard is not built; run npm run build";
  // A file can fail after its first bytes have gone out.
  if (response.headersSent) response.destroy();
  else reply(response, 404, { code: "unimplemented", message });
}
