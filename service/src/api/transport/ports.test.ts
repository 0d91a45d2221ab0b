import { EventEmitter, once } from "node:events";
import { afterEach, describe, expect, test } from "@jest/globals";
import { create, type Message } from "@bufbuild/protobuf";
import { Code, ConnectError, createClient } from "@connectrpc/connect";
import {
  createConnectTransport,
  createGrpcTransport,
  createGrpcWebTransport,
} from "@connectrpc/connect-node";
import { GetRunResponseSchema, WatchRunResponseSchema, WorkflowService } from "@weir/sdk/proto";
import type { Call, Route } from "../route.js";
import { listenGrpc } from "./grpc.js";
import { listenHttp } from "./http.js";
import type { Port } from "./port.js";

const unary = (handle: (call: Call) => Promise<Message>): Route => ({
  kind: "unary",
  method: WorkflowService.method.getRun,
  handle: (_, call) => handle(call),
});
const stream = (handle: (call: Call) => AsyncIterable<Message>): Route => ({
  kind: "stream",
  method: WorkflowService.method.watchRun,
  handle: (_, call) => handle(call),
});
const cancelled = (call: Call) => new Promise<void>((resolve) => call.cancellation.onCancel(resolve));
const empty = create(GetRunResponseSchema);

describe.each([
  ["gRPC", listenGrpc, (baseUrl: string) => createGrpcTransport({ baseUrl })],
  ["Connect", listenHttp, (baseUrl: string) => createConnectTransport({ baseUrl, httpVersion: "1.1" })],
  ["gRPC-Web", listenHttp, (baseUrl: string) => createGrpcWebTransport({ baseUrl, httpVersion: "1.1" })],
])("%s", (_, listen, transport) => {
  const handler = new EventEmitter();
  let port: Port;
  afterEach(() => port.close(0));

  async function serving(route: Route, stallMs?: number) {
    const api = { routes: [route], ready: () => true, drain() {}, async close() {} };
    port = await listen(api, { host: "127.0.0.1", port: 0, stallMs });
    return createClient(WorkflowService, transport(`http://127.0.0.1:${port.port}`));
  }

  async function held(call: Call) {
    handler.emit("called");
    await cancelled(call);
    handler.emit("cancelled");
    return empty;
  }

  async function* endless() {
    try {
      for (;;) yield create(WatchRunResponseSchema, { run: { stateJson: "x".repeat(500_000) } });
    } finally {
      handler.emit("released");
    }
  }

  test("a handler sees the headers, and an answered call is not cancelled", async () => {
    const calls: Call[] = [];
    const client = await serving(unary(async (call) => (calls.push(call), empty)));
    await client.getRun({}, { headers: { "weir-namespace": "blue" } });
    await port.close(1000);
    expect(calls[0]!.header("weir-namespace")).toBe("blue");
    expect(calls[0]!.header("absent")).toBeUndefined();
    expect(calls[0]!.cancellation.cancelled).toBe(false);
  });

  test("a caller that goes away cancels its call", async () => {
    const client = await serving(unary(held));
    const caller = new AbortController();
    handler.once("called", () => caller.abort());
    const seen = once(handler, "cancelled");
    await expect(client.getRun({}, { signal: caller.signal })).rejects.toMatchObject({ code: Code.Canceled });
    await seen;
  });

  test("an error keeps its code whatever its message holds", async () => {
    const message = `żółć 100% \ud800 \n${"€".repeat(2000)}`;
    const client = await serving(unary(() => Promise.reject(new ConnectError(message, Code.NotFound))));
    await expect(client.getRun({})).rejects.toMatchObject({
      code: Code.NotFound,
      rawMessage: expect.stringContaining("żółć 100%"),
    });
  });

  test("a stream that is not read stops producing, and ends in UNAVAILABLE", async () => {
    const client = await serving(stream(endless), 500);
    const released = once(handler, "released");
    const messages = client.watchRun({})[Symbol.asyncIterator]();
    await messages.next();
    await released;
    const readRest = async () => {
      while (!(await messages.next()).done);
    };
    await expect(readRest()).rejects.toMatchObject({ code: Code.Unavailable });
  });

  test("a stream that is never read again is cut off, so that the port lets go of its last message", async () => {
    const client = await serving(
      stream((call) => (call.closed!.onCancel(() => handler.emit("closed")), endless())),
      100,
    );
    const closed = once(handler, "closed");
    await client.watchRun({})[Symbol.asyncIterator]().next();
    await closed;
  });

  test("a call is closed once its answer has been sent", async () => {
    const client = await serving(
      unary(async (call) => (call.closed!.onCancel(() => handler.emit("closed")), empty)),
    );
    await Promise.all([once(handler, "closed"), client.getRun({})]);
  });

  test("a stream whose caller goes away mid-write is released", async () => {
    const client = await serving(stream(endless), 3_600_000);
    const released = once(handler, "released");
    const caller = new AbortController();
    const messages = client.watchRun({}, { signal: caller.signal })[Symbol.asyncIterator]();
    await messages.next();
    caller.abort();
    await expect(messages.next()).rejects.toMatchObject({ code: Code.Canceled });
    await released;
  });

  test("closing lets a call in flight finish", async () => {
    const client = await serving(
      unary(async () => (handler.emit("called"), await once(handler, "answer"), empty)),
    );
    const answer = client.getRun({});
    await once(handler, "called");
    const closed = port.close(3_600_000);
    setImmediate(() => handler.emit("answer"));
    expect(await answer).toEqual(empty);
    await closed;
  });

  test("closing cuts off a call that outlasts the grace", async () => {
    const client = await serving(unary(held));
    const failed = expect(client.getRun({})).rejects.toBeInstanceOf(ConnectError);
    await once(handler, "called");
    await Promise.all([port.close(50), once(handler, "cancelled"), failed]);
  });
});
