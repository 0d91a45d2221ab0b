import { once } from "node:events";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";

const MAX_BODY_BYTES = 4 * 1024 * 1024;

/** Thrown while a request is served, to answer it with this status. */
export class HttpError extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

export interface Listening {
  server: Server;
  origin: string;
}

/** Port 0 takes a free one. */
export async function listen(port = 0): Promise<Listening> {
  const server = createServer().listen(port, "127.0.0.1");
  await once(server, "listening");
  return { server, origin: `http://127.0.0.1:${(server.address() as AddressInfo).port}` };
}

export function serve(
  server: Server,
  answer: (request: IncomingMessage, response: ServerResponse) => Promise<void>,
): void {
  server.on("request", (request, response) => {
    answer(request, response).catch((error: Error) => {
      if (response.headersSent) response.destroy();
      else
        sendJson(
          response,
          { error: { message: error.message } },
          error instanceof HttpError ? error.status : 500,
        );
    });
  });
}

export function sendJson(response: ServerResponse, body: object, status = 200): void {
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
}

export async function readJson(request: IncomingMessage): Promise<Record<string, unknown>> {
  // A page of another site cannot send this type without asking first, and nobody here says yes.
  if (!request.headers["content-type"]?.startsWith("application/json"))
    throw new HttpError(415, "send application/json");
  const pieces: Buffer[] = [];
  let bytes = 0;
  for await (const piece of request as AsyncIterable<Buffer>) {
    bytes += piece.length;
    if (bytes <= MAX_BODY_BYTES) pieces.push(piece);
  }
  if (bytes > MAX_BODY_BYTES) throw new HttpError(413, "the request is too large");
  try {
    return { ...(JSON.parse(Buffer.concat(pieces).toString()) as object) };
  } catch {
    throw new HttpError(400, "the request is not JSON");
  }
}
