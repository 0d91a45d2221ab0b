import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { afterFile } from "./clean-up.js";

const CLIENT_PREFACE_BYTES = 24;
const FRAME_HEADER_BYTES = 9;
const FRAME_TYPES = { headers: 1, reset: 3, goaway: 7 };

/** One client's connection, and what has passed over it. */
export interface Link {
  port: number;
  open: boolean;
  calls: number;
  /** The streams that the client has reset. */
  resets: number;
  /** The service has told the client to open no more streams here. */
  goaway: boolean;
  /** Passes nothing on from here on, and closes nothing, as when a machine vanishes. */
  freeze(): void;
}

/** Spreads TCP connections over ports on loopback, and counts their HTTP/2 frames if they have no TLS. */
export class Balancer {
  port = 0;
  readonly links: Link[] = [];
  /** Whether new connections are frozen from the start. */
  silent = false;
  close = () => {};
  private readonly sockets: Socket[] = [];

  /** Each new connection goes to the next of the ports, which a test may change. */
  private constructor(public ports: number[]) {}

  static over(...ports: number[]) {
    return Balancer.at("127.0.0.1", 0, ports);
  }

  static async at(host: string, port: number, ports: number[]) {
    const balancer = new Balancer(ports);
    const server = createServer({ noDelay: true }, (client) => balancer.accept(client));
    await once(server.listen(port, host), "listening");
    balancer.close = () => {
      server.close();
      for (const socket of balancer.sockets) socket.destroy();
    };
    afterFile(balancer.close);
    balancer.port = (server.address() as AddressInfo).port;
    return balancer;
  }

  get address() {
    return `127.0.0.1:${this.port}`;
  }

  private accept(client: Socket) {
    const port = this.ports[this.links.length % this.ports.length]!;
    const service = connect({ port, host: "127.0.0.1", noDelay: true });
    let frozen = this.silent;
    const link: Link = {
      port,
      open: true,
      calls: 0,
      resets: 0,
      goaway: false,
      freeze: () => (frozen = true),
    };
    this.links.push(link);
    onFrames(client, CLIENT_PREFACE_BYTES, (type) => {
      if (type === FRAME_TYPES.headers) link.calls++;
      if (type === FRAME_TYPES.reset) link.resets++;
    });
    onFrames(service, 0, (type) => (link.goaway ||= type === FRAME_TYPES.goaway));
    for (const [from, to] of [
      [client, service],
      [service, client],
    ] as const) {
      from.on("data", (chunk: Buffer) => frozen || to.write(chunk));
      from.on("error", () => {});
      from.on("close", () => {
        link.open = false;
        if (!frozen) to.end();
      });
      this.sockets.push(from);
    }
  }
}

function onFrames(socket: Socket, skipBytes: number, onType: (type: number) => void) {
  let unread = Buffer.alloc(0);
  let headerAt = skipBytes;
  socket.on("data", (chunk: Buffer) => {
    unread = Buffer.concat([unread, chunk]);
    while (headerAt + FRAME_HEADER_BYTES <= unread.length) {
      onType(unread[headerAt + 3]!);
      headerAt += FRAME_HEADER_BYTES + unread.readUIntBE(headerAt, 3);
    }
    const passed = Math.min(headerAt, unread.length);
    unread = unread.subarray(passed);
    headerAt -= passed;
  });
}
