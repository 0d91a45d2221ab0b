import { once } from "node:events";
import { request as httpRequest } from "node:http";
import { connect } from "node:http2";
import { create } from "@bufbuild/protobuf";
import { Code, createClient } from "@connectrpc/connect";
import { createConnectTransport, createGrpcTransport } from "@connectrpc/connect-node";
import { afterEach, expect, test } from "@jest/globals";
import { WorkflowService } from "@weir/sdk/proto";
import { callFrom } from "../../../test/calls.js";
import type { Runtime } from "../../runtime/replica.js";
import { Admission } from "../admission.js";
import { Intake } from "../intake.js";
import type { Route } from "../route.js";
import { listenGrpc } from "./grpc.js";
import { listenHttp } from "./http.js";

const PATH = "/weir.v1.WorkflowService/Dispatch";
const cleanUps: (() => unknown)[] = [];
afterEach(async () => {
  for (const cleanUp of cleanUps.splice(0).reverse()) await cleanUp();
});

/** A port whose namespace "busy" must wait with its dispatches. `refusals` resolves at the expected number. */
async function serving(listen: typeof listenGrpc, expectedRefusals = 0) {
  const admission = new Admission({ saturated: true } as Runtime);
  admission.dispatches.of(callFrom("busy")).tryEnter();
  const handled: string[] = [];
  const routes = [WorkflowService.method.dispatch, WorkflowService.method.getRun].map((method): Route => ({
    kind: "unary",
    method,
    handle: async () => (handled.push(method.name), create(method.output)),
  }));
  let intake: Intake | undefined;
  const refusals = new Promise<void>((resolve) => {
    intake = new Intake(admission, () => --expectedRefusals === 0 && resolve());
  });
  const api = { routes, intake, ready: () => true, drain() {}, async close() {} };
  const port = await listen(api, { host: "127.0.0.1", port: 0 });
  cleanUps.push(() => port.close(0));
  return { baseUrl: `http://127.0.0.1:${port.port}`, handled, refusals };
}

test.each([
  ["gRPC", listenGrpc, (baseUrl: string) => createGrpcTransport({ baseUrl })],
  ["Connect", listenHttp, (baseUrl: string) => createConnectTransport({ baseUrl, httpVersion: "1.1" })],
])("%s sheds only the dispatches of a namespace that must wait", async (_name, listen, transport) => {
  const { baseUrl, handled } = await serving(listen);
  const client = createClient(WorkflowService, transport(baseUrl));
  const busy = { headers: { "weir-namespace": "busy" } };
  await expect(client.dispatch({}, busy)).rejects.toMatchObject({ code: Code.ResourceExhausted });
  await client.getRun({}, busy);
  await client.dispatch({});
  expect(handled).toEqual(["GetRun", "Dispatch"]);
});

test("gRPC ends the slow uploads that it has no room for, and the others may finish", async () => {
  const { baseUrl, refusals } = await serving(listenGrpc, 8);
  const session = connect(baseUrl);
  cleanUps.push(() => session.destroy());
  const streams = Array.from({ length: 20 }, () =>
    session.request({ ":method": "POST", ":path": PATH, "content-type": "application/grpc" }).resume(),
  );
  const codes = streams.map(async (stream) => {
    stream.write(Buffer.alloc(2));
    const [headers] = await once(stream, "response");
    return headers["grpc-status"] ?? (await once(stream, "trailers"))[0]["grpc-status"];
  });
  // The server closes these, though their client would go on sending.
  await Promise.all([refusals, ...streams.slice(12).map((stream) => once(stream, "close"))]);
  for (const stream of streams.slice(0, 12)) stream.end(Buffer.alloc(3));
  expect(await Promise.all(codes)).toEqual([...Array(12).fill("0"), ...Array(8).fill("8")]);
});

test("Connect refuses the slow uploads that it has no room for", async () => {
  const { baseUrl, refusals } = await serving(listenHttp, 8);
  const options = { method: "POST", headers: { "content-type": "application/json" }, agent: false };
  const requests = Array.from({ length: 20 }, () => httpRequest(baseUrl + PATH, options));
  for (const request of requests) request.write("{");
  await refusals;
  const statuses = requests.map(
    async (request) => (await once(request.end("}"), "response"))[0].resume().statusCode,
  );
  expect((await Promise.all(statuses)).toSorted()).toEqual([...Array(12).fill(200), ...Array(8).fill(429)]);
});
