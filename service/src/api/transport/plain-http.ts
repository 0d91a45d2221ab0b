import { create, DescMethod, Message, toJson } from "@bufbuild/protobuf";
import { Code, ConnectError } from "@connectrpc/connect";
import * as pb from "@weir/sdk/proto";
import type { IncomingMessage, ServerResponse } from "node:http";
import { Cancellation } from "../../runtime/replica.js";
import { Route } from "../route.js";
import { NAMESPACE_HEADER } from "../validate.js";
import { authorizationOf, checkUrlToken } from "./cross-origin.js";
import { cutOffWhenDropped, dropWhenStalled } from "./drop-when-stalled.js";
import { refuse, reply } from "./http-reply.js";
import { PortCall } from "./port-call.js";
import { badRequest } from "./requests.js";

// A run's stream and artifacts for clients that speak no RPC protocol: EventSource, a link, curl.

const PATH = /^\/v1\/runs\/([^/]+)\/(?:stream|artifacts\/(.+))$/;
/** A file is never shown as a page of this origin, where it could read the dashboard's token. */
const DOWNLOAD = {
  "content-disposition": "attachment",
  "x-content-type-options": "nosniff",
  "content-security-policy": "sandbox",
};
const EVENTS = {
  "content-type": "text/event-stream",
  "cache-control": "no-store",
  "x-accel-buffering": "no",
};
/** The id of the last event. An EventSource that comes back with it is told to stop. */
const END = "end";

class PlainCall extends PortCall {
  readonly closed = new Cancellation();
  requests: AsyncIterable<Message> | undefined;

  constructor(
    readonly request: IncomingMessage,
    readonly response: ServerResponse,
  ) {
    super();
    response.once("close", () => {
      this.abandoned();
      this.closed.cancel();
    });
  }

  get query(): URLSearchParams {
    return new URLSearchParams(this.request.url?.split("?")[1]);
  }

  header(name: string): string | undefined {
    if (name === "authorization") return authorizationOf(this.request);
    const value = this.request.headers[name] as string | undefined;
    return name === NAMESPACE_HEADER ? (value ?? this.query.get("namespace") ?? undefined) : value;
  }

  async write(data: string | Uint8Array): Promise<void> {
    await new Promise((resolve) => this.response.write(data, resolve));
  }
}

function eventOf({ position, part, chunkJson, retracted }: pb.StreamItem): string {
  // Compact JSON has no line break, so a chunk cannot end its event.
  const data = retracted
    ? `event: retract\ndata: {"part":${String(part)}}`
    : `data: {"part":${String(part)},"chunk":${chunkJson}}`;
  return `id: ${position}\n${data}\n\n`;
}

export class PlainHttp {
  constructor(
    private readonly routes: readonly Route[],
    private readonly stallMs: number | undefined,
  ) {}

  static serves(path: string): boolean {
    return PATH.test(path);
  }

  async serve(path: string, request: IncomingMessage, response: ServerResponse): Promise<void> {
    const call = new PlainCall(request, response);
    try {
      checkUrlToken(request);
      const [, runId = "", name] = PATH.exec(path) ?? [];
      const run = { case: "runId", value: runId } as const;
      const artifact =
        name === undefined ? undefined : create(pb.ArtifactRefSchema, { run, name: decoded(name) });
      if (request.method === "GET")
        await (artifact ? this.download(call, artifact) : this.sendEvents(call, run));
      else if (request.method === "PUT" && artifact) await this.upload(call, artifact);
      else
        reply(response.setHeader("allow", artifact ? "GET, PUT" : "GET"), 405, {
          code: "unimplemented",
          message: "no such method",
        });
    } catch (error) {
      // An EventSource comes back after a broken stream, and a download must not look whole.
      if (response.headersSent) response.destroy();
      else refuse(response, ConnectError.from(error, Code.Internal));
      request.resume();
    } finally {
      call.answered = true;
    }
  }

  private routeOf(method: DescMethod): Route {
    return this.routes.find((route) => route.method === method) as Route;
  }

  private stream<Response>(method: DescMethod, request: Message, call: PlainCall): AsyncIterable<Response> {
    const route = this.routeOf(method);
    cutOffWhenDropped(route, call, () => call.response.destroy(), this.stallMs);
    return dropWhenStalled(
      route.handle(request, call) as AsyncIterable<Response>,
      call.cancellation,
      this.stallMs,
    );
  }

  private async sendEvents(call: PlainCall, run: pb.ReadStreamRequest["run"]): Promise<void> {
    const { response } = call;
    const afterPosition = call.header("last-event-id") ?? call.query.get("after") ?? "";
    if (afterPosition === END) return void response.writeHead(204).end();
    const request = create(pb.ReadStreamRequestSchema, { run, afterPosition });
    try {
      for await (const { items, endStatus } of this.stream<pb.ReadStreamResponse>(
        pb.WorkflowService.method.readStream,
        request,
        call,
      )) {
        if (!response.headersSent) response.writeHead(200, EVENTS);
        const end = `id: ${END}\nevent: end\ndata: {"status":"${pb.RunStatus[endStatus].toLowerCase()}"}\n\n`;
        await call.write(endStatus ? end : items.map(eventOf).join("") || "retry: 1000\n\n");
      }
    } catch (error) {
      const { code } = ConnectError.from(error);
      if (code !== Code.Unavailable && code !== Code.ResourceExhausted) throw error;
      // An EventSource gives up for good on any status but 200, and comes back after a stream that has ended.
      if (!response.headersSent) response.writeHead(200, EVENTS);
    }
    response.end();
  }

  private async download(call: PlainCall, ref: pb.ArtifactRef): Promise<void> {
    const request = create(pb.ReadArtifactRequestSchema, { artifact: ref });
    for await (const { artifact, data } of this.stream<pb.ReadArtifactResponse>(
      pb.WorkflowService.method.readArtifact,
      request,
      call,
    )) {
      if (!artifact) await call.write(data);
      else
        call.response.writeHead(200, {
          ...DOWNLOAD,
          "content-type": artifact.contentType,
          "content-length": String(artifact.sizeBytes),
        });
    }
    call.response.end();
  }

  private async upload(call: PlainCall, artifact: pb.ArtifactRef): Promise<void> {
    const schema = pb.WriteArtifactRequestSchema;
    call.requests = (async function* (): AsyncGenerator<Message> {
      try {
        for await (const data of call.request.iterator({ destroyOnReturn: false }))
          yield create(schema, { data: data as Buffer });
      } catch (error) {
        throw ConnectError.from(error, Code.Canceled);
      }
      yield create(schema, { last: true });
    })();
    const first = create(schema, { artifact, contentType: call.header("content-type") });
    const written = await (this.routeOf(pb.WorkflowService.method.writeArtifact).handle(
      first,
      call,
    ) as Promise<pb.WriteArtifactResponse>);
    reply(call.response, 200, toJson(pb.WriteArtifactResponseSchema, written) as object);
  }
}

function decoded(name: string): string {
  try {
    return decodeURIComponent(name);
  } catch {
    throw badRequest("the artifact's name is not percent-encoded UTF-8");
  }
}
