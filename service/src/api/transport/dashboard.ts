import type { IncomingMessage, ServerResponse } from "node:http";
import { join } from "node:path";
import serveStatic from "serve-static";

const BUILT = join(__dirname, "../../../dist/dashboard");

/** The page holds a token and shows users' text, so it may load and call nothing but its own origin. */
const HEADERS = new Map([
  [
    "content-security-policy",
    "default-src 'self'; base-uri 'none'; object-src 'none'; form-action 'none'; frame-ancestors 'none'",
  ],
  ["x-content-type-options", "nosniff"],
  ["referrer-policy", "same-origin"],
  ["cache-control", "no-cache"],
]);

type Files = (request: IncomingMessage, response: ServerResponse, otherwise: () => void) => void;

/** Serves the dashboard's files. They hold no data, so they need no token. */
export function dashboardFiles(folder = BUILT): Files {
  return serveStatic(folder, {
    acceptRanges: false,
    cacheControl: false,
    redirect: false,
    setHeaders: (response) => response.setHeaders(HEADERS),
  });
}
