import { EventEmitter, once } from "node:events";
import {
  connect,
  constants,
  createServer,
  type IncomingHttpHeaders,
  type ServerHttp2Stream,
} from "node:http2";
import type { AddressInfo } from "node:net";
import { type DescMessage, fromBinary } from "@bufbuild/protobuf";
import { WorkRequestSchema } from "@weir/sdk/proto";
import { afterFile } from "../support/index.js";

/** What goes wrong with one call. */
type Fault = "refuse" | "not found" | "lose the answer" | "freeze" | "freeze after one message";

const GRPC_FRAME_HEADER_BYTES = 5;

function* messagesIn(body: Buffer) {
  for (let from = 0; from + GRPC_FRAME_HEADER_BYTES <= body.length;) {
    const to = from + GRPC_FRAME_HEADER_BYTES + body.readUInt32BE(from + 1);
    if (to <= body.length) yield body.subarray(from + GRPC_FRAME_HEADER_BYTES, to);
    from = to;
  }
}

/** Stands between the SDK and the real service, to record calls and to spoil chosen ones. */
export class Relay {
  address = "";
  readonly calls: { method: string; headers: IncomingHttpHeaders; body: Buffer }[] = [];
  private readonly faults = new Map<string, Fault[]>();
  private readonly seen = new EventEmitter();
  private readonly workStreams = new Set<ServerHttp2Stream>();
  private readonly upstream;

  private constructor(target: string) {
    this.upstream = connect(`http://${target}`).on("error", () => {});
  }

  static async to(target: string) {
    const relay = new Relay(target);
    const server = createServer().on("stream", (stream, headers) => relay.accept(stream, headers));
    await once(server.listen(0, "127.0.0.1"), "listening");
    relay.address = `127.0.0.1:${(server.address() as AddressInfo).port}`;
    afterFile(() => {
      server.close();
      relay.upstream.destroy();
    });
    return relay;
  }

  /** Spoils the next calls of a method, one for each fault. */
  spoil(method: string, ...faults: Fault[]) {
    this.faults.set(method, faults);
  }

  requests<Schema extends DescMessage>(method: string, schema: Schema) {
    return this.calls
      .filter((call) => call.method === method)
      .flatMap(({ body }) => [...messagesIn(body)].map((message) => fromBinary(schema, message)));
  }

  /** What workers have sent on their streams. */
  get work() {
    return this.requests("Work", WorkRequestSchema);
  }

  /** The workers' streams that are open pass nothing on any more, either way. */
  freezeWork() {
    for (const stream of this.workStreams) stream.unpipe().resume().emit("frozen");
  }

  cutWork() {
    for (const stream of this.workStreams) stream.close(constants.NGHTTP2_INTERNAL_ERROR);
  }

  /** Resolves when this many more calls of the method have arrived. */
  async next(method: string, count = 1) {
    for (let i = 0; i < count; i++) await once(this.seen, method);
  }

  private accept(stream: ServerHttp2Stream, headers: IncomingHttpHeaders) {
    const method = headers[":path"]!.split("/").at(-1)!;
    const call = { method, headers, body: Buffer.alloc(0) };
    stream
      .on("error", () => {})
      .on("data", (chunk: Buffer) => (call.body = Buffer.concat([call.body, chunk])));
    const begin = (body: Buffer | undefined) => {
      this.calls.push(call);
      this.forward(stream, headers, body, this.faults.get(method)?.shift());
      this.seen.emit(method);
    };
    if (method !== "Work") return void stream.on("end", () => begin(call.body));
    this.workStreams.add(stream.on("close", () => this.workStreams.delete(stream)));
    begin(undefined);
  }

  /** Without a body, the requests are passed on as they come. */
  private forward(
    stream: ServerHttp2Stream,
    headers: IncomingHttpHeaders,
    body: Buffer | undefined,
    fault?: Fault,
  ) {
    const isOpen = () => !stream.destroyed && !stream.closed;
    const fail = (code: number) => {
      const status = { "content-type": "application/grpc", "grpc-status": code, "grpc-message": fault };
      if (isOpen()) stream.respond(status, { endStream: true });
    };
    if (fault === "freeze" || !isOpen()) return;
    if (fault === "refuse" || fault === "not found") return fail(fault === "refuse" ? 14 : 5);

    const call = this.upstream.request(headers).on("error", () => stream.destroy());
    if (body) call.end(body);
    else stream.on("frozen", () => call.unpipe().resume()).pipe(call);
    stream.on("close", () => call.close(8));
    if (fault === "lose the answer") return void call.resume().on("end", () => fail(14));

    let trailers: IncomingHttpHeaders = {};
    call.on("trailers", (received: IncomingHttpHeaders) => (trailers = received));
    stream.on("wantTrailers", () => stream.sendTrailers(trailers));
    call.on("response", (response) => {
      if (!isOpen()) return;
      const isFinal = "grpc-status" in response;
      stream.respond(response, { endStream: isFinal, waitForTrailers: !isFinal });
      if (fault) call.once("data", (chunk: Buffer) => stream.write(chunk));
      else if (!isFinal) call.pipe(stream);
    });
  }
}
