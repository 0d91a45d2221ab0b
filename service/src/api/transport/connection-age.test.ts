import { EventEmitter, once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { afterEach, expect, test } from "@jest/globals";
import { create } from "@bufbuild/protobuf";
import { createClient } from "@connectrpc/connect";
import { createGrpcTransport, Http2SessionManager } from "@connectrpc/connect-node";
import { GetRunResponseSchema, WorkflowService } from "@weir/sdk/proto";
import type { Route } from "../route.js";
import { listenGrpc } from "./grpc.js";

const KEEPALIVE_MS = 600;
const chores: (() => unknown)[] = [];
afterEach(() => Promise.all(chores.splice(0).map((chore) => chore())));

/** A call that is held on a connection which soon passes its age, and the way from its client to the port. */
async function heldCall() {
  const handler = new EventEmitter();
  const route: Route = {
    kind: "unary",
    method: WorkflowService.method.getRun,
    async handle(_, call) {
      call.cancellation.onCancel(() => handler.emit("cancelled"));
      await once(handler, "answer");
      return create(GetRunResponseSchema, { run: { id: "answered" } });
    },
  };
  const api = { routes: [route], ready: () => true, drain() {}, async close() {} };
  const port = await listenGrpc(api, {
    host: "127.0.0.1",
    port: 0,
    connectionAgeMs: 300,
    keepaliveMs: KEEPALIVE_MS,
  });
  const relay = createServer().listen(0, "127.0.0.1");
  await once(relay, "listening");
  const baseUrl = `http://127.0.0.1:${(relay.address() as AddressInfo).port}`;
  const sessionManager = new Http2SessionManager(baseUrl);
  const answer = createClient(WorkflowService, createGrpcTransport({ baseUrl, sessionManager })).getRun({});
  answer.catch(() => {});
  const [client] = (await once(relay, "connection")) as [Socket];
  const service = connect(port.port, "127.0.0.1").on("error", () => {});
  client
    .on("error", () => {})
    .pipe(service)
    .pipe(client);
  chores.push(() => (sessionManager.abort(), client.destroy(), relay.close(), port.close(0)));
  return { handler, answer, client };
}

test("a call outlives the age of its connection, and the keepalives after that", async () => {
  const { handler, answer } = await heldCall();
  setTimeout(() => handler.emit("answer"), 3 * KEEPALIVE_MS);
  expect((await answer).run?.id).toBe("answered");
});

test("a client that vanishes after that age is still found out", async () => {
  const { handler, answer, client } = await heldCall();
  const vanished = new Promise((resolve) => setTimeout(() => resolve(client.unpipe()), 1.5 * KEEPALIVE_MS));
  await Promise.all([vanished, once(handler, "cancelled")]);
  await expect(answer).rejects.toThrow();
});
