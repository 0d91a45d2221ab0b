import type { Tls } from "./tls.js";

/** One of the service's two listening ports. */
export interface Port {
  readonly port: number;
  /** Stops accepting connections, and cuts off the calls that have not finished after the grace. */
  close(graceMs: number): Promise<void>;
}

export interface PortOptions {
  host: string;
  /** 0 picks a free one. */
  port: number;
  tls?: Tls;
  /** How long a stream's client may take nothing. */
  stallMs?: number;
  /** After this long, a connection takes no new calls. Those that it has may last as long as they like. */
  connectionAgeMs?: number;
  /** How often a gRPC client is asked whether it is still there. */
  keepaliveMs?: number;
}

export function address({ host, port }: PortOptions): string {
  return host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`;
}

export function listenError(name: string, options: PortOptions, cause: Error): Error {
  const reason = cause.message.includes("EADDRINUSE")
    ? `the port is in use. Stop what is using it, or set WEIR_${name.toUpperCase()}_PORT.`
    : cause.message;
  return new Error(`Cannot listen for ${name} on ${address(options)}: ${reason}`, { cause });
}
