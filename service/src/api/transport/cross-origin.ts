import { cors } from "@connectrpc/connect";
import type { IncomingMessage, ServerResponse } from "node:http";
import { bearerOf, unauthenticated } from "../access/caller.js";
import { isRunToken } from "../access/run-tokens.js";
import { refuse } from "./http-reply.js";

const ALLOWED_HEADERS = [...cors.allowedHeaders, "Authorization", "Last-Event-ID"].join(", ");

/** An EventSource cannot send headers. No other kind of token is taken from a URL, which logs and histories keep. */
export function authorizationOf({ headers, url = "" }: IncomingMessage): string | undefined {
  const token = tokenIn(url);
  return headers.authorization ?? (isRunToken(token) ? `Bearer ${token}` : undefined);
}

function tokenIn(url: string): string | undefined {
  return new URLSearchParams(url.split("?")[1]).get("token") ?? undefined;
}

/** Where authentication is off, a broken token would otherwise pass unnoticed. */
export function checkUrlToken({ url = "" }: IncomingMessage): void {
  const token = tokenIn(url);
  if (token !== undefined && !isRunToken(token))
    throw unauthenticated("a URL takes only a token that CreateRunToken has made");
}

/**
 * For a request from a page of an allowed origin. Such a page may use run tokens and nothing else, so that allowing it
 * opens no more than they do, even where authentication is off. Says whether the request is still to be served.
 */
export function admitPage(
  request: IncomingMessage,
  response: ServerResponse,
  authorization: string | undefined,
): boolean {
  response.setHeader("access-control-allow-origin", request.headers.origin ?? "");
  response.setHeader("access-control-expose-headers", cors.exposedHeaders.join(", "));
  response.setHeader("vary", "Origin");
  if (request.method === "OPTIONS") {
    const allowed = {
      "access-control-allow-methods": "GET, POST",
      "access-control-allow-headers": ALLOWED_HEADERS,
    };
    response.writeHead(204, { ...allowed, "access-control-max-age": "7200" }).end();
    return false;
  }
  if (isRunToken(bearerOf(authorization))) return true;
  refuse(
    response,
    unauthenticated("a page of another origin must send a token that CreateRunToken has made"),
  );
  return false;
}
