import { EventEmitter, once } from "node:events";
import { connect, createServer, type IncomingHttpHeaders, type ServerHttp2Stream } from "node:http2";
import type { AddressInfo } from "node:net";
import { type DescMessage, fromBinary } from "@bufbuild/protobuf";
import { afterFile } from "../support/index.js";

/** What goes wrong with one call. */
type Fault = "refuse" | "not found" | "lose the answer" | "freeze" | "freeze after one message";

const GRPC_FRAME_HEADER_BYTES = 5;

/** Stands between the SDK and the real service, to record calls and to spoil chosen ones. */
export class Relay {
  address = "";
  readonly calls: { method: string; headers: IncomingHttpHeaders; body: Buffer }[] = [];
  private readonly faults = new Map<string, Fault[]>();
  private readonly seen = new EventEmitter();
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
      .map(({ body }) => fromBinary(schema, body.subarray(GRPC_FRAME_HEADER_BYTES)));
  }

  /** Resolves when this many more calls of the method have arrived. */
  async next(method: string, count = 1) {
    for (let i = 0; i < count; i++) await once(this.seen, method);
  }

  private accept(stream: ServerHttp2Stream, headers: IncomingHttpHeaders) {
    const method = headers[":path"]!.split("/").at(-1)!;
    const chunks: Buffer[] = [];
    stream.on("error", () => {}).on("data", (chunk: Buffer) => chunks.push(chunk));
    stream.on("end", () => {
      const body = Buffer.concat(chunks);
      this.calls.push({ method, headers, body });
      this.forward(stream, headers, body, this.faults.get(method)?.shift());
      this.seen.emit(method);
    });
  }

  private forward(stream: ServerHttp2Stream, headers: IncomingHttpHeaders, body: Buffer, fault?: Fault) {
    const isOpen = () => !stream.destroyed && !stream.closed;
    const fail = (code: number) => {
      const status = { "content-type": "application/grpc", "grpc-status": code, "grpc-message": fault };
      if (isOpen()) stream.respond(status, { endStream: true });
    };
    if (fault === "freeze" || !isOpen()) return;
    if (fault === "refuse" || fault === "not found") return fail(fault === "refuse" ? 14 : 5);

    const call = this.upstream.request(headers).on("error", () => stream.destroy());
    call.end(body);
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
