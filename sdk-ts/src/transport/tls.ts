import { existsSync, readFileSync } from "node:fs";
import { isIP } from "node:net";
import * as nodeTls from "node:tls";
import { type ChannelCredentials, type ChannelOptions, credentials } from "@grpc/grpc-js";
import { checkKeys } from "../checks.js";

/** All PEM. */
export type Tls = Partial<Record<"ca" | "cert" | "key", string | Buffer>>;

export type TlsOptions = boolean | Tls;

/** Where Debian, Red Hat, SUSE, and Alpine or macOS keep the authorities that the system trusts. */
const SYSTEM_FILES = [
  "/etc/ssl/certs/ca-certificates.crt",
  "/etc/pki/tls/certs/ca-bundle.crt",
  "/etc/ssl/ca-bundle.pem",
  "/etc/ssl/cert.pem",
];

/** grpc-js always sends a server's name, which TLS forbids to be an IP address. No server can have this one. */
const NO_NAME = "ip-address.invalid";

/** Checks the options, and fills in the authorities. Undefined means no TLS. */
export function resolveTls(tls: TlsOptions | undefined): Tls | undefined {
  if (!tls) return undefined;
  const given = tls === true ? {} : tls;
  checkKeys("tls", given, ["ca", "cert", "key"]);
  return { ...given, ca: given.ca || trustedAuthorities() };
}

/** What grpc-js needs to connect to this address. */
export function securityFor(
  address: string,
  tls: Tls | undefined,
  options: ChannelOptions,
): [ChannelCredentials, ChannelOptions] {
  if (!tls) return [credentials.createInsecure(), options];
  const [ca, key, cert] = [tls.ca, tls.key, tls.cert].map((pem) => (pem ? Buffer.from(pem) : null));
  const ip = ipOf(address);
  if (!ip || options["grpc.ssl_target_name_override"]) return [credentials.createSsl(ca, key, cert), options];
  return [
    credentials.createSsl(ca, key, cert, {
      checkServerIdentity: (_, certificate) => nodeTls.checkServerIdentity(ip, certificate),
    }),
    { ...options, "grpc.ssl_target_name_override": NO_NAME },
  ];
}

/** The host of "10.0.0.1:7400", "[::1]:7400" or "dns:///10.0.0.1", if it is an IP address. */
function ipOf(address: string): string | undefined {
  const hostAndPort = address.replace(/^(dns|ipv4|ipv6):(.*\/)?/, "");
  const hosts = [hostAndPort, hostAndPort.replace(/:\d+$/, "").replace(/^\[(.*)]$/, "$1")];
  return hosts.find((host) => isIP(host));
}

/** The system's authorities and Node's own. Left to itself, Node trusts only the latter. */
function trustedAuthorities(): string {
  const { GRPC_DEFAULT_SSL_ROOTS_FILE_PATH, NODE_EXTRA_CA_CERTS, SSL_CERT_FILE } = process.env;
  // Whoever sets this means to trust that file alone, as in every gRPC client.
  if (GRPC_DEFAULT_SSL_ROOTS_FILE_PATH) return readFileSync(GRPC_DEFAULT_SSL_ROOTS_FILE_PATH, "utf8");
  const files = [SSL_CERT_FILE || SYSTEM_FILES.find(existsSync), NODE_EXTRA_CA_CERTS];
  // From 22.15 on, Node can also read the keychain of macOS and the store of Windows.
  const { getCACertificates } = nodeTls as { getCACertificates?: (store: "system") => string[] };
  return [
    ...nodeTls.rootCertificates,
    ...(getCACertificates?.("system") ?? []),
    ...files.flatMap((file) => (file && existsSync(file) ? readFileSync(file, "utf8") : [])),
  ].join("\n");
}
