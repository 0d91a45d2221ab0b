import type { IncomingHttpHeaders } from "node:http";
import { BlockList, isIP } from "node:net";

const loopback = new BlockList();
loopback.addSubnet("127.0.0.0", 8);
loopback.addAddress("::1", "ipv6");

export function isLoopback(host: string): boolean {
  const family = isIP(host);
  return family === 0 ? host === "localhost" : loopback.check(host, family === 6 ? "ipv6" : "ipv4");
}

export function isLoopbackUrl({ hostname }: URL): boolean {
  return isLoopback(hostname.replace(/^\[|\]$/g, ""));
}

/**
 * Says why a request to a loopback port looks like the work of a web page: a page on another site sends its
 * Origin, and one whose own name was made to resolve to loopback sends that name as the Host.
 */
export function foreignHeader(
  { host = "", origin }: IncomingHttpHeaders,
  scheme = "http",
): "Host" | "Origin" | undefined {
  const own = URL.parse(`${scheme}://${host}`);
  if (!own || !isLoopbackUrl(own)) return "Host";
  return origin === undefined || origin === own.origin ? undefined : "Origin";
}
