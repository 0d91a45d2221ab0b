import type { Api } from "../route.js";
import { listenGrpc } from "./grpc.js";
import { listenHttp } from "./http.js";
import type { Tls } from "./tls.js";

// Leaves time to close the database within the 10 s that Docker gives a container to stop.
const SHUTDOWN_GRACE_MS = 5000;

export interface Ports {
  readonly grpcPort: number;
  readonly httpPort: number;
  close(): Promise<void>;
}

/** Opens both ports, or neither. */
export async function openPorts(
  api: Api,
  settings: {
    host: string;
    grpcPort: number;
    httpPort: number;
    connectionAgeSeconds: number;
    allowedOrigins?: readonly string[] | undefined;
  },
  tls?: Tls,
): Promise<Ports> {
  const options = {
    host: settings.host,
    tls,
    connectionAgeMs: settings.connectionAgeSeconds * 1000 || undefined,
  };
  const grpc = await listenGrpc(api, { ...options, port: settings.grpcPort });
  const http = await listenHttp(api, {
    ...options,
    port: settings.httpPort,
    allowedOrigins: settings.allowedOrigins,
  }).catch(async (error: unknown) => {
    await grpc.close(0);
    throw error;
  });
  async function close(): Promise<void> {
    await Promise.all([grpc.close(SHUTDOWN_GRACE_MS), http.close(SHUTDOWN_GRACE_MS)]);
  }
  return { grpcPort: grpc.port, httpPort: http.port, close };
}
