import { text } from "node:stream/consumers";
import { expect, test } from "@jest/globals";
import { clients, mockServer } from "../access/secured.js";
import { AT_ONCE, start, task, workflow } from "../support/definitions.js";
import { byId, Driver, inline } from "../support/driver.js";
import { startService } from "../support/index.js";

const [TRACE, CALLER] = ["ab".repeat(16), "cd".repeat(8)];
const traceparent = `00-${TRACE}-${CALLER}-01`;
const family = workflow([task("plan", { retry: AT_ONCE }), start([task("item")])]);

interface Span {
  name: string;
  traceId: string;
  spanId: string;
  parentSpanId: string;
  status: { code: number };
  attributes: { key: string; value: object }[];
}

test("without a collector, every task and child gets the caller's context, if it is valid", async () => {
  const service = await startService();
  const weir = new Driver(service);
  for (const [port, sent, handed] of [
    ["gRPC", traceparent, traceparent],
    ["HTTP", traceparent, traceparent],
    ["gRPC", "00-nonsense", ""],
  ] as const) {
    const caller = clients(service, { "weir-namespace": weir.namespace, traceparent: sent }, port);
    await caller.dispatch(inline(family, { items: [{}] }));
    expect([(await weir.work("plan")).traceparent, (await weir.work("item")).traceparent]).toEqual([
      handed,
      handed,
    ]);
  }
});

test("two replicas send one tree of runs and attempts, and workers continue it", async () => {
  const bodies: string[] = [];
  const collector = await mockServer((request, response) => {
    void text(request).then((body) => {
      if (request.url === "/v1/traces") bodies.push(body);
      response.end("{}");
    });
  });
  const first = await startService({ WEIR_OTLP_ENDPOINT: collector });
  const second = await first.replica();
  const [here, there] = [new Driver(first, "gRPC", "default"), new Driver(second, "gRPC", "default")];
  const dispatch = async (header: string, request: ReturnType<typeof inline>) =>
    (await clients(first, { traceparent: header }).dispatch(request)).run!;

  const run = await dispatch(traceparent, inline(family, { items: [{}], note: "confidential" }));
  const failed = await here.lease("plan");
  await there.fail(failed, { permanent: false });
  const retried = await here.work("plan");
  const item = await there.lease("item");
  await here.workflows.cancelRun(byId({ id: item.runId }));
  await here.ended(run);
  await dispatch(`00-${TRACE}-${CALLER}-00`, inline(workflow([task("unsampled")])));
  await here.work("unsampled");
  await Promise.all([first.stop(), second.stop()]);

  const spans = bodies.flatMap((body) => JSON.parse(body).resourceSpans[0].scopeSpans[0].spans as Span[]);
  const pathTo = (id: string): string => {
    const span = spans.find(({ spanId }) => spanId === id);
    return span ? `${pathTo(span.parentSpanId)} > ${span.name}${span.status.code === 2 ? " !" : ""}` : id;
  };
  expect([failed, retried, item].map((leased) => pathTo(leased.traceparent.split("-")[2]!))).toEqual([
    `${CALLER} > run test > task plan !`,
    `${CALLER} > run test > task plan`,
    `${CALLER} > run test > run child > task item`,
  ]);
  expect(spans.map(({ traceId }) => traceId)).toEqual(Array(5).fill(TRACE));
  expect(spans.find(({ name }) => name === "task item")!.attributes).toContainEqual({
    key: "weir.task.outcome",
    value: { stringValue: "revoked" },
  });
  expect(bodies.join()).not.toMatch(/confidential|it broke/);
});

test.each([
  [{}, { "service.name": "weir" }],
  [
    { OTEL_RESOURCE_ATTRIBUTES: "service.name=flows,deployment.environment.name=eu%20west" },
    { "service.name": "flows", "deployment.environment.name": "eu west" },
  ],
  [
    { OTEL_SERVICE_NAME: "named", OTEL_RESOURCE_ATTRIBUTES: "service.name=flows" },
    { "service.name": "named" },
  ],
])("with %j, spans come from %j", async (env, resource) => {
  let body = "";
  const collector = await mockServer((request, response) => {
    void text(request).then((received) => response.end(((body = received), "{}")));
  });
  const unset = { OTEL_SERVICE_NAME: undefined, OTEL_RESOURCE_ATTRIBUTES: undefined };
  const service = await startService({ WEIR_OTLP_ENDPOINT: collector, ...unset, ...env });
  await clients(service, { traceparent }).dispatch(inline(workflow([task("plan")])));
  await new Driver(service, "gRPC", "default").work("plan");
  await service.stop();
  expect(JSON.parse(body).resourceSpans[0].resource.attributes).toEqual(
    Object.entries(resource).map(([key, stringValue]) => ({ key, value: { stringValue } })),
  );
});

test("a collector that fails costs nothing but the spans", async () => {
  const collector = await mockServer((_, response) => response.writeHead(500).end());
  const service = await startService({ WEIR_OTLP_ENDPOINT: collector });
  const weir = new Driver(service, "gRPC", "default");
  const { run } = await clients(service, { traceparent }).dispatch(inline(workflow([task("plan")])));
  await weir.work("plan", { done: true });
  expect(await weir.result(run!)).toEqual({ done: true });
  await service.process.logged("spans were lost");
  expect(await service.stop()).toBe(0);
});
