import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { Readable } from "node:stream";
import type { DescMethod } from "@bufbuild/protobuf";
import { Code, ConnectError, createClient, type Interceptor } from "@connectrpc/connect";
import { createConnectTransport, createGrpcTransport, Http2SessionManager } from "@connectrpc/connect-node";
import { AdminService, MonitorService, type Role, WorkerService, WorkflowService } from "@weir/sdk/proto";
import { afterFile, type Service, startService, WeirProcess } from "../support/index.js";
import { takesStream } from "../support/methods.js";
import type { Env } from "../support/weir-process.js";

export type Port = "gRPC" | "HTTP";
export type Clients = ReturnType<typeof clients>;

/** Generated clients that send these headers, where they are set. */
export function clients(service: Service, headers: Env, port: Port = "gRPC") {
  const interceptors: Interceptor[] = [
    (next) => (request) => {
      for (const [name, value] of Object.entries(headers)) if (value) request.header.set(name, value);
      return next(request);
    },
  ];
  const baseUrl = `http://${service.grpcAddress}`;
  const sessionManager = new Http2SessionManager(baseUrl);
  afterFile(() => sessionManager.abort());
  const transport =
    port === "gRPC"
      ? createGrpcTransport({ baseUrl, sessionManager, interceptors })
      : createConnectTransport({ baseUrl: service.httpUrl, httpVersion: "1.1", interceptors });
  return {
    ...createClient(WorkflowService, transport),
    ...createClient(WorkerService, transport),
    ...createClient(AdminService, transport),
    ...createClient(MonitorService, transport),
  };
}

export function bearing(service: Service, secret: string | undefined, namespace = "blue", port?: Port) {
  return clients(service, { authorization: secret && `Bearer ${secret}`, "weir-namespace": namespace }, port);
}

/** Runs `weir token` with nothing but the service's database. */
export async function weirToken({ env }: Service, ...args: string[]) {
  const { WEIR_MONGODB_URI, WEIR_MONGODB_DATABASE } = env;
  const weir = new WeirProcess(["token", ...args], { WEIR_MONGODB_URI, WEIR_MONGODB_DATABASE });
  return { code: await weir.exited, output: weir.output.trim() };
}

/** A service with authentication on, and its first admin token. */
export async function startSecured(env: Env = {}) {
  const service = await startService({ WEIR_AUTH: "on", ...env });
  const { output: rootSecret } = await weirToken(
    service,
    "create",
    "root",
    "--namespaces=*",
    "--roles=admin",
  );
  const root = bearing(service, rootSecret);
  async function grant(roles: Role[], namespaces = ["blue"], name = "tester") {
    const { token, secret } = await root.createToken({ name, namespaces, roles });
    return { id: token!.id, secret };
  }
  return { service, root, rootSecret, grant };
}

export type Secured = Awaited<ReturnType<typeof startSecured>>;

/** How a call ends, or for a stream how it begins. */
export async function attempt(caller: Clients, method: DescMethod, request: object = {}) {
  const call = caller[method.localName as keyof Clients] as (...args: object[]) => unknown;
  const over = new AbortController();
  try {
    const answer = call(takesStream(method) ? Readable.from([request]) : request, {
      signal: over.signal,
    });
    await (answer instanceof Promise
      ? answer
      : (answer as AsyncIterable<unknown>)[Symbol.asyncIterator]().next());
    return { code: "OK", message: "" };
  } catch (error) {
    const { code, rawMessage } = ConnectError.from(error);
    return { code: Code[code], message: rawMessage };
  } finally {
    over.abort();
  }
}

export async function all<T>(stream: AsyncIterable<T>) {
  const messages: T[] = [];
  for await (const message of stream) messages.push(message);
  return messages;
}

/** Starts a stand-in for another service on loopback, and returns its URL. */
export async function mockServer(listener: RequestListener) {
  const server = createServer(listener).listen(0, "127.0.0.1");
  await once(server, "listening");
  afterFile(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}
