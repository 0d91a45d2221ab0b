import { type ChannelOptions, Metadata } from "@grpc/grpc-js";
import { checkInteger, checkKeys, MAX_TIMER_MS } from "../checks.js";
import { invalid } from "../errors.js";
import { resolveTls, type Tls, type TlsOptions } from "./tls.js";

export interface ConnectionOptions {
  /** "host:port", or several, which take turns. Defaults to WEIR_ADDRESS, else "127.0.0.1:7400". */
  address?: string | readonly string[];
  /** Defaults to WEIR_NAMESPACE, else "default". */
  namespace?: string;
  /** Without `ca`, it trusts the system's authorities. Certificates and the key are PEM. */
  tls?: TlsOptions;
  /** Sent as a bearer token. A function is asked before every attempt. Defaults to WEIR_TOKEN. */
  token?: string | (() => string);
  /** Asked at each dispatch for the W3C trace context that the run's tasks will carry. */
  traceparent?: () => string | undefined;
  /** Further headers for every call. */
  metadata?: Record<string, string>;
  /** How long a call is retried after its first failure. Defaults to 2 minutes. */
  retryForMs?: number;
  /** How long one attempt may take, beyond any time that it asks to be held. Defaults to 15 s. */
  attemptTimeoutMs?: number;
  /** How long a watch may hear nothing before it reconnects. Defaults to 35 s: two missed heartbeats. */
  watchSilenceMs?: number;
  /** Overrides for the channels of grpc-js. */
  channelOptions?: ChannelOptions;
}

export interface Settings {
  addresses: string[];
  tls: Tls | undefined;
  channelOptions: ChannelOptions;
  metadata: () => Metadata;
  /** The token comes from a function, which may have a new one by the next attempt. */
  renewsToken: boolean;
  traceparent: ConnectionOptions["traceparent"];
  retryForMs: number;
  attemptTimeoutMs: number;
  watchSilenceMs: number;
}

/**
 * There is no keepalive. Node fails every ping after a GOAWAY, and grpc-js would then cut the calls that the service
 * meant to let finish. `Endpoint` leaves a dead connection instead.
 */
const CHANNEL_OPTIONS: ChannelOptions = {
  // Otherwise a channel that replaces another would be given the same connection.
  "grpc.use_local_subchannel_pool": 1,
  // By default, a name that has moved is not looked up again for 30 s.
  "grpc.dns_min_time_between_resolutions_ms": 1000,
  // The default grows to 2 minutes, which would outlast the retries.
  "grpc.initial_reconnect_backoff_ms": 100,
  "grpc.max_reconnect_backoff_ms": 2000,
  // One answer to a batch can hold many states.
  "grpc.max_receive_message_length": -1,
  "grpc-node.flow_control_window": 4 * 1024 * 1024,
  "grpc.service_config": JSON.stringify({ loadBalancingConfig: [{ round_robin: {} }] }),
  // With no policy from DNS, grpc-js repeats only a call that the service never read, as when it crossed a GOAWAY.
  "grpc.service_config_disable_resolution": 1,
  "grpc.enable_channelz": 0,
  // A proxy that was set up for the web would also be asked for loopback and cluster addresses.
  "grpc.enable_http_proxy": 0,
};

export function resolveOptions(options: ConnectionOptions): Settings {
  checkKeys("the client", options, [
    "address",
    "namespace",
    "tls",
    "token",
    "traceparent",
    "metadata",
    "retryForMs",
    "attemptTimeoutMs",
    "watchSilenceMs",
    "channelOptions",
  ]);
  const { retryForMs = 120_000, attemptTimeoutMs = 15_000, watchSilenceMs = 35_000 } = options;
  if (options.traceparent !== undefined && typeof options.traceparent !== "function") {
    throw invalid("the client's traceparent must be a function; a fixed one is an option of a dispatch");
  }
  return {
    addresses: parseAddresses(options.address ?? (process.env.WEIR_ADDRESS || "127.0.0.1:7400")),
    tls: resolveTls(options.tls),
    channelOptions: { ...CHANNEL_OPTIONS, ...options.channelOptions },
    metadata: createMetadata(options),
    renewsToken: typeof options.token === "function",
    traceparent: options.traceparent,
    retryForMs:
      retryForMs === Infinity ? retryForMs : checkInteger("retryForMs", retryForMs, 0, MAX_TIMER_MS),
    attemptTimeoutMs: checkInteger("attemptTimeoutMs", attemptTimeoutMs, 1, 3_600_000),
    watchSilenceMs: checkInteger("watchSilenceMs", watchSilenceMs, 1, MAX_TIMER_MS),
  };
}

function parseAddresses(given: string | readonly string[]): string[] {
  const addresses = (typeof given === "string" ? given.split(",") : given).map((address) => address.trim());
  if (addresses.length === 0) throw invalid("address must name at least one host:port");
  for (const address of addresses) {
    if (address === "" || /^(https?|grpcs?):\/\//.test(address)) {
      throw invalid(`an address is the host:port of the gRPC port, not "${address}"`);
    }
  }
  return addresses;
}

function setHeader(metadata: Metadata, name: string, value: string): Metadata {
  try {
    metadata.set(name, value);
    return metadata;
  } catch {
    // The library's own message would quote the value, which may be a secret.
    throw invalid(`header "${name}" has an invalid name, or a value that is not printable ASCII`);
  }
}

function createMetadata({ metadata: headers = {}, namespace, token }: ConnectionOptions): () => Metadata {
  const metadata = new Metadata();
  // First, so that any option replaces them.
  const { WEIR_NAMESPACE, WEIR_TOKEN } = process.env;
  if (WEIR_NAMESPACE) setHeader(metadata, "weir-namespace", WEIR_NAMESPACE);
  if (WEIR_TOKEN) setHeader(metadata, "authorization", `Bearer ${WEIR_TOKEN.trim()}`);
  for (const [name, value] of Object.entries(headers)) setHeader(metadata, name, value);
  if (namespace !== undefined) setHeader(metadata, "weir-namespace", namespace);
  if (typeof token === "function")
    return () => setHeader(metadata.clone(), "authorization", `Bearer ${tokenFrom(token)}`);
  if (token !== undefined) setHeader(metadata, "authorization", `Bearer ${token}`);
  return () => metadata;
}

function tokenFrom(ask: () => unknown): string {
  const token = ask();
  if (typeof token !== "string")
    throw invalid("the token function must return a string, and cannot be async");
  // A token that is read from a file tends to end in a newline.
  return token.trim();
}
