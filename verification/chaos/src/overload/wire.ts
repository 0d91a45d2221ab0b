import { type ClientHttp2Session, type ClientHttp2Stream, connect } from "node:http2";
import { create, type DescMethod, type MessageInitShape, toBinary } from "@bufbuild/protobuf";

const CONNECTIONS = 4;
const PREFIX_BYTES = 5;
const UNAVAILABLE = 14;

/** A request that is encoded once and sent many times. */
export interface Prepared {
  readonly path: string;
  readonly body: Buffer;
}

export function prepare<Method extends DescMethod>(
  { parent, name, input }: Method,
  request: MessageInitShape<Method["input"]>,
): Prepared {
  const message = toBinary(input, create(input, request));
  const body = Buffer.concat([Buffer.alloc(PREFIX_BYTES), message]);
  body.writeUInt32BE(message.length, 1);
  return { path: `/${parent.typeName}/${name}`, body };
}

function messagesOf(body: Buffer): Buffer[] {
  const messages: Buffer[] = [];
  for (let from = 0, to; from + PREFIX_BYTES <= body.length; from = to) {
    to = from + PREFIX_BYTES + body.readUInt32BE(from + 1);
    if (to <= body.length) messages.push(body.subarray(from + PREFIX_BYTES, to));
  }
  return messages;
}

/** gRPC on bare HTTP/2. A client library could not send ten times what the service takes. */
export class Wire {
  private readonly sessions: ClientHttp2Session[];
  private turn = 0;

  constructor(
    address: string,
    private readonly namespace: string,
  ) {
    this.sessions = Array.from({ length: CONNECTIONS }, () =>
      connect(`http://${address}`, { maxSessionMemory: 4096 }).on("error", () => undefined),
    );
  }

  /** Sends the request, and leaves the answer unread. */
  open({ path, body }: Prepared): ClientHttp2Stream {
    const session = this.sessions[this.turn++ % CONNECTIONS] as ClientHttp2Session;
    const stream = session.request({
      ":method": "POST",
      ":path": path,
      "content-type": "application/grpc",
      te: "trailers",
      "weir-namespace": this.namespace,
    });
    return stream.on("error", () => undefined).end(body);
  }

  call(request: Prepared): Promise<{ code: number; messages: Buffer[] }> {
    return new Promise((resolve) => {
      const chunks: Buffer[] = [];
      let code = UNAVAILABLE;
      const note = (headers: Record<string, unknown>): void => {
        code = Number(headers["grpc-status"] ?? code);
      };
      this.open(request)
        .on("response", note)
        .on("trailers", note)
        .on("data", (chunk: Buffer) => chunks.push(chunk))
        .on("close", () => resolve({ code, messages: messagesOf(Buffer.concat(chunks)) }));
    });
  }

  close(): void {
    for (const session of this.sessions) session.destroy();
  }
}
