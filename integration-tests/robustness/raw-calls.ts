import { type DescMethod, fromBinary, type JsonValue, toJson } from "@bufbuild/protobuf";
import { Client, credentials, Metadata, type StatusObject, status } from "@grpc/grpc-js";
import { afterFile, type Service } from "../support/index.js";

/** `code` is spelt as Connect spells it, or is "ok", or "held" if the caller stopped waiting. */
export interface Reply {
  code: string;
  message: string;
  answers: JsonValue[];
}

export type Send = (method: DescMethod, body: Buffer, patienceMs: number) => Promise<Reply>;

const pathOf = ({ parent, name }: DescMethod) => `/${parent.typeName}/${name}`;

/** Sends any bytes, with a client at its defaults: an answer above 4 MiB is "resource_exhausted". */
export function overGrpc(service: Service, namespace: string): Send {
  const client = new Client(service.grpcAddress, credentials.createInsecure(), {
    "grpc.enable_http_proxy": 0,
  });
  afterFile(() => client.close());
  const metadata = new Metadata();
  metadata.set("weir-namespace", namespace);
  const same = (bytes: Buffer) => bytes;
  return (method, body, patienceMs) =>
    new Promise((resolve) => {
      const answers: JsonValue[] = [];
      const call = client.makeServerStreamRequest(pathOf(method), same, same, body, metadata);
      const timer = setTimeout(() => call.cancel(), patienceMs);
      call.on("error", () => {});
      call.on("data", (bytes: Buffer) =>
        answers.push(toJson(method.output, fromBinary(method.output, bytes, { recursionLimit: 1000 }))),
      );
      call.on("status", ({ code, details }: StatusObject) => {
        clearTimeout(timer);
        const name = code === status.CANCELLED ? "held" : status[code].toLowerCase();
        setImmediate(resolve, { code: name, message: details, answers });
      });
    });
}

export function overConnectJson(service: Service, namespace: string): Send {
  return async (method, body, patienceMs) => {
    const streams = method.methodKind !== "unary";
    const prefix = Buffer.alloc(streams ? 5 : 0);
    if (streams) prefix.writeUInt32BE(body.length, 1);
    const signal = AbortSignal.timeout(patienceMs);
    try {
      const response = await fetch(service.httpUrl + pathOf(method), {
        method: "POST",
        headers: {
          "content-type": `application/${streams ? "connect+" : ""}json`,
          "weir-namespace": namespace,
        },
        body: Buffer.concat([prefix, body]),
        signal,
      });
      const bytes = Buffer.from(await response.arrayBuffer());
      const answers = streams ? envelopesOf(bytes) : [JSON.parse(bytes.toString())];
      const error = streams ? answers.pop().error : response.ok ? undefined : answers.pop();
      return { code: "ok", message: "", ...error, answers };
    } catch (error) {
      if (!signal.aborted) throw error;
      return { code: "held", message: "", answers: [] };
    }
  };
}

function envelopesOf(bytes: Buffer) {
  const messages = [];
  for (let from = 0, to; from < bytes.length; from = to) {
    to = from + 5 + bytes.readUInt32BE(from + 1);
    messages.push(JSON.parse(bytes.toString("utf8", from + 5, to)));
  }
  return messages;
}
