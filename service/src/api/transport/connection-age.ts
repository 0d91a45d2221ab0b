import type { Server as HttpServer } from "node:http";
import type { ServerHttp2Session } from "node:http2";
import type { Socket } from "node:net";
import type { Server } from "@grpc/grpc-js";
import { http2ServersOf } from "./grpc-stream.js";

/** Closes an HTTP/1.1 connection after the answer to the first request that finds it this old. */
export function endOldConnections(server: HttpServer, ageMs: number): void {
  const firstUsedAtMs = new WeakMap<Socket, number>();
  server.on("request", ({ socket }, response) => {
    const sinceMs = firstUsedAtMs.get(socket);
    if (sinceMs === undefined) firstUsedAtMs.set(socket, performance.now());
    else if (performance.now() - sinceMs >= ageMs) response.setHeader("connection", "close");
  });
}

/**
 * Keeps the keepalive of grpc-js from cutting the calls on a connection that has passed its age. Node fails every ping
 * on a session that is closing, and grpc-js then takes the client for gone. Such a session still sends settings, which
 * the client must acknowledge just like a ping. Call this once the server is bound.
 */
export function keepPingingWhileClosing(server: Server): void {
  for (const listener of http2ServersOf(server)) listener.on("session", replacePing);
}

function replacePing(session: ServerHttp2Session): void {
  const ping = session.ping.bind(session);
  const pingOrSendSettings = (acknowledged: (error: Error | null) => void): boolean => {
    if (!session.closed) return ping(acknowledged);
    session.settings({}, acknowledged);
    return true;
  };
  Object.assign(session, { ping: pingOrSendSettings });
}
