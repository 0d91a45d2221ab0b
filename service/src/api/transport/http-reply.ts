import type { ServerResponse } from "node:http";
import type { ConnectError } from "@connectrpc/connect";
import { codeToHttpStatus, codeToString } from "@connectrpc/connect/protocol-connect";

export function refuse(response: ServerResponse, { code, rawMessage: message }: ConnectError): void {
  reply(response, codeToHttpStatus(code), { code: codeToString(code), message });
}

export function reply(response: ServerResponse, status: number, body: object): void {
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
}
