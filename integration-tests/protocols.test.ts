import { execFile } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { beforeAll, expect, test } from "@jest/globals";
import { fromBinary } from "@bufbuild/protobuf";
import { Code } from "@connectrpc/connect";
import { BudgetExceededSchema, DispatchRequestSchema, RunStatus } from "@weir/sdk/proto";
import { signal, task, workflow } from "./support/definitions.js";
import { byKey, Driver, refusal, stateOf } from "./support/driver.js";
import { afterFile, ROOT, Service, startService, stubs, type Protocol } from "./support/index.js";
import { request } from "node:http";
import { createFileRegistry, create } from "@bufbuild/protobuf";
import { FileDescriptorProtoSchema, FileDescriptorSetSchema } from "@bufbuild/protobuf/wkt";
import { Client, credentials, type MethodDefinition } from "@grpc/grpc-js";
import { loadSync, type ServiceDefinition } from "@grpc/proto-loader";
import { service as health } from "grpc-health-check";

const DISPATCH = "/weir.v1.WorkflowService/Dispatch";
const WATCH = "/weir.v1.WorkflowService/WatchRun";
const GARBAGE = Buffer.from([0x0a, 0x7f, 0x01]);
const JSON_TYPE = { "content-type": "application/json" };

let service: Service;
let grpc: Client;

beforeAll(async () => {
  service = await startService();
  grpc = new Client(service.grpcAddress, credentials.createInsecure());
  afterFile(() => grpc.close());
});

async function post(path: string, body: string | Buffer, headers: Record<string, string> = JSON_TYPE) {
  const [response] = await once(
    request(service.httpUrl + path, { method: "POST", headers }).end(body),
    "response",
  );
  return { status: response.statusCode, body: Buffer.concat(await response.toArray()).toString() };
}

type Method = Pick<MethodDefinition<object, object>, "path" | "requestSerialize" | "responseDeserialize">;

function call({ path, requestSerialize, responseDeserialize }: Method, message: object) {
  return new Promise((resolve, reject) =>
    grpc.makeUnaryRequest(path, requestSerialize, responseDeserialize, message, (error, answer) =>
      error ? reject(error) : resolve(answer),
    ),
  );
}

test.each<Protocol>(["gRPC-Web", "Connect binary"])(
  "%s carries calls, streams and error details",
  async (protocol) => {
    const weir = new Driver(service, protocol);
    const run = await weir.dispatch(workflow([task("a"), signal("go")], { budget: { maxTransitions: 1 } }));
    await weir.work("a");
    await weir.until(run, RunStatus.WAITING_FOR_SIGNAL);
    const error = await refusal(weir.signal(run, "go"), Code.FailedPrecondition);
    expect(error.findDetails(BudgetExceededSchema)).toMatchObject([{ limitName: "max_transitions" }]);
    await refusal(weir.dispatch(workflow([task("a")]), "x".repeat(9_000_000)), Code.InvalidArgument);
  },
);

test("the manual's curl examples complete a run", async () => {
  const manual = readFileSync(join(ROOT, "docs/api.md"), "utf8");
  const examples = [...manual.matchAll(/```sh\n(.*?)```/gs)]
    .map((match) => match[1]!)
    .filter((text) => !text.includes("grpcurl"));
  const script = examples.join("\n").replaceAll("http://127.0.0.1:7480", service.httpUrl);
  const { stdout } = await promisify(execFile)("bash", ["-euo", "pipefail", "-c", script], {
    env: { ...process.env, no_proxy: "*" },
  });
  expect(stdout).toContain('"status":"RUN_STATUS_COMPLETED"');
  expect(stdout).toContain('{"ready":true}');
  const { run } = await stubs(service).workflows.getRun(byKey("greeting:ada"));
  expect(stateOf(run!)).toEqual({ name: "Ada", text: "Hello, Ada", ok: true });
});

test.each<[string, string | Buffer, string]>([
  ["a misspelt budget", '{"definition":{"budget":{"maxCost":1}}}', "maxCost"],
  ["an unknown enum name", '{"definition":{"steps":[{"forEach":{"mode":"MOST"}}]}}', "MOST"],
  ["broken syntax", '{"definition":', "JSON"],
  ["no body", "", "JSON"],
  ["very deep nesting", `{"input":${'{"a":'.repeat(100_000)}1${"}".repeat(100_001)}`, "depth"],
  ["bytes that are not UTF-8", Buffer.from('{"idempotencyKey":"\xff"}', "latin1"), "UTF-8"],
])("JSON with %s is an invalid argument", async (_, json, hint) => {
  const { status, body } = await post(DISPATCH, json);
  expect(status).toBe(400);
  expect(JSON.parse(body)).toEqual({ code: "invalid_argument", message: expect.stringContaining(hint) });
});

test("bytes that are no request are an invalid argument in every protocol", async () => {
  const framed = Buffer.concat([Buffer.from([0, 0, 0, 0, GARBAGE.length]), GARBAGE]);
  const sendBytes = { path: DISPATCH, requestSerialize: () => GARBAGE, responseDeserialize: () => ({}) };
  await expect(call(sendBytes, {})).rejects.toMatchObject({ code: Code.InvalidArgument });
  expect((await post(DISPATCH, GARBAGE, { "content-type": "application/proto" })).body).toContain(
    "invalid_argument",
  );
  expect((await post(WATCH, framed, { "content-type": "application/connect+proto" })).body).toContain(
    "invalid_argument",
  );
  expect(
    (await post(WATCH, '{"runId":"unframed"}', { "content-type": "application/connect+json" })).body,
  ).toContain("invalid_argument");
  expect((await post(DISPATCH, framed, { "content-type": "application/grpc-web" })).body).toContain(
    "grpc-status: 3",
  );
});

test("an unknown binary field in a definition is refused", async () => {
  const definition = workflow([task("a")], { budget: {} });
  definition.budget!.$unknown = [{ no: 99, wireType: 0, data: Uint8Array.of(1) }];
  const error = await refusal(new Driver(service).dispatch(definition), Code.InvalidArgument);
  expect(error.rawMessage).toContain("budget");
});

test("a forgotten content type and a wrong path are explained", async () => {
  expect(await post(DISPATCH, "{}", { "content-type": "text/plain" })).toEqual({
    status: 415,
    body: expect.stringContaining("application/json"),
  });
  expect(await post("/Dispatch", "{}")).toEqual({ status: 404, body: expect.stringContaining(DISPATCH) });
});

test("on loopback, requests that a web page could have sent are refused", async () => {
  const statusWith = async (headers: object) =>
    (await post("/weir.v1.WorkflowService/ListRuns", "{}", { ...JSON_TYPE, ...headers })).status;
  expect(await statusWith({ origin: "https://example.com" })).toBe(403);
  expect(await statusWith({ host: `example.com:${service.httpPort}` })).toBe(403);
  expect(await statusWith({ origin: service.httpUrl })).toBe(200);
  expect(await statusWith({ host: `localhost:${service.httpPort}` })).toBe(200);
});

test.each(["", "weir.v1.WorkflowService", "weir.v1.WorkerService"])(
  "the health service reports '%s' as serving",
  async (name) => {
    expect(await call(health.Check!, { service: name })).toEqual({ status: "SERVING" });
  },
);

test("reflection lists the services, and describes them in full", async () => {
  const proto = join(
    require.resolve("@grpc/reflection/package.json"),
    "../build/proto/grpc/reflection/v1/reflection.proto",
  );
  const info = (loadSync(proto)["grpc.reflection.v1.ServerReflection"] as ServiceDefinition)
    .ServerReflectionInfo!;
  async function ask(question: object) {
    const stream = grpc.makeBidiStreamRequest(info.path, info.requestSerialize, info.responseDeserialize);
    return (await stream.end(question).toArray())[0];
  }
  const { service: listed } = (await ask({ listServices: "*" })).listServicesResponse;
  expect(listed.map(({ name }: { name: string }) => name).sort()).toEqual([
    "grpc.health.v1.Health",
    "weir.v1.AdminService",
    "weir.v1.MonitorService",
    "weir.v1.WorkerService",
    "weir.v1.WorkflowService",
  ]);

  const files = create(FileDescriptorSetSchema);
  async function fetchFile(question: object) {
    const file = fromBinary(
      FileDescriptorProtoSchema,
      (await ask(question)).fileDescriptorResponse.fileDescriptorProto[0],
    );
    for (const name of file.dependency) {
      if (!files.file.some((known) => known.name === name)) await fetchFile({ fileByFilename: name });
    }
    files.file.push(file);
  }
  await fetchFile({ fileContainingSymbol: "weir.v1.WorkflowService" });
  const { input } = createFileRegistry(files).getService("weir.v1.WorkflowService")!.method.dispatch!;
  expect(input.fields.map(({ jsonName }) => jsonName)).toEqual(
    DispatchRequestSchema.fields.map(({ jsonName }) => jsonName),
  );

  await fetchFile({ fileContainingSymbol: "grpc.health.v1.Health" });
  const list = files.file.at(-1)!.messageType.find(({ name }) => name === "HealthListResponse")!;
  expect([list.field[0]!.typeName, list.nestedType[0]!.name]).toEqual(["StatusesEntry", "StatusesEntry"]);
});
