import { createClient, type Interceptor, type Transport } from "@connectrpc/connect";
import {
  createConnectTransport,
  createGrpcTransport,
  createGrpcWebTransport,
  Http2SessionManager,
} from "@connectrpc/connect-node";
import { AdminService, MonitorService, WorkerService, WorkflowService } from "@weir/sdk/proto";
import { afterFile } from "./clean-up.js";

export type Protocol = "gRPC" | "Connect JSON" | "Connect binary" | "gRPC-Web";

export interface Ports {
  grpcAddress: string;
  httpUrl: string;
}

/** Clients made from the generated code alone, as a language without an SDK would have them. */
export function stubs(ports: Ports, protocol: Protocol = "gRPC", namespace?: string) {
  const inNamespace: Interceptor = (next) => (request) => {
    if (namespace !== undefined) request.header.set("weir-namespace", namespace);
    return next(request);
  };
  const transport = transportTo(ports, protocol, [inNamespace]);
  return {
    workflows: createClient(WorkflowService, transport),
    workers: createClient(WorkerService, transport),
    monitor: createClient(MonitorService, transport),
    admin: createClient(AdminService, transport),
  };
}

function transportTo(ports: Ports, protocol: Protocol, interceptors: Interceptor[]): Transport {
  const http = { baseUrl: ports.httpUrl, httpVersion: "1.1" as const, interceptors };
  if (protocol === "gRPC-Web") return createGrpcWebTransport(http);
  if (protocol !== "gRPC") {
    return createConnectTransport({ ...http, useBinaryFormat: protocol === "Connect binary" });
  }
  const baseUrl = `http://${ports.grpcAddress}`;
  const sessionManager = new Http2SessionManager(baseUrl);
  afterFile(() => sessionManager.abort());
  return createGrpcTransport({ baseUrl, sessionManager, interceptors });
}
