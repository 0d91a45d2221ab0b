import { createHash, randomBytes } from "node:crypto";
import * as os from "node:os";
import { beforeAll, expect, test } from "@jest/globals";
import { BudgetExceededError, handler, workflow } from "@weir/sdk";
import { AdminService } from "@weir/sdk/proto";
import { MongoClient } from "mongodb";
import { range } from "../support/definitions.js";
import { byId, eventually } from "../support/driver.js";
import { afterFile, MEASURED, mongodbUri, type Service, startService } from "../support/index.js";
import { abortReason, connect, deferred, QUIET, serve } from "./helpers.js";

const MIB = 1024 * 1024;
const gate = workflow("gate").waitForSignal("go");
let service: Service;
let mongo: MongoClient;
beforeAll(async () => {
  service = await startService(MEASURED);
  mongo = new MongoClient(mongodbUri, { runtimeAdapters: { os } });
  afterFile(() => mongo.close());
});

const piecesOf = ({ id }: { id: string }) =>
  mongo
    .db(service.env.WEIR_MONGODB_DATABASE)
    .collection("artifacts.chunks")
    .countDocuments({ files_id: { $gt: id, $lt: `${id};` } });

test("an artifact of 120 MiB is streamed in and out whole, and listed", async () => {
  const run = await connect(service.grpcAddress).dispatch(gate, {});
  const [piece, sent, got] = [randomBytes(MIB), createHash("sha256"), createHash("sha256")];
  let mostMib = 0;
  const idleMib = await service.process.liveMib();
  async function* pieces() {
    for (const index of range(120)) {
      if (index === 100) mostMib = (await service.process.liveMib()) - idleMib;
      sent.update(piece);
      yield piece;
    }
  }
  const written = await run.artifacts.write("film", pieces(), { contentType: "video/mp4" });
  for await (const bytes of run.artifacts.stream("film")) got.update(bytes);
  expect(written).toMatchObject({
    name: "film",
    sizeBytes: 120 * MIB,
    contentType: "video/mp4",
    sha256: sent.digest("hex"),
  });
  expect(got.digest("hex")).toBe(written.sha256);
  expect(await run.status()).toMatchObject({
    artifacts: [written],
    budget: { usage: { artifactBytes: 120 * MIB } },
  });
  expect(mostMib).toBeLessThan(40);
});

test("a handler reads its ancestors' artifacts and writes its own, which its parent does not get", async () => {
  const shout = handler("shout", async (_: object, task) => {
    const text = (await task.artifacts.read("brief")).toString();
    await task.artifacts.write("draft", text.toUpperCase());
    return {
      draft: (await task.artifacts.read("draft")).toString(),
      empty: (await task.artifacts.read("empty")).length,
    };
  });
  const root = workflow("root")
    .waitForSignal("go")
    .runWorkflow(workflow("middle").runWorkflow(workflow("leaf").step(shout)));
  const weir = connect(service.grpcAddress);
  weir.worker({ workflows: [root], ...QUIET });
  const run = await weir.dispatch(root, {});
  await run.artifacts.write("brief", "żółw");
  await run.artifacts.write("empty", "");
  await run.signal("go");
  expect(await run.result()).toEqual({ draft: "ŻÓŁW", empty: 0 });
  await expect(run.artifacts.read("draft")).rejects.toMatchObject({ code: "not_found" });
  await expect(run.artifacts.write("late", "x")).rejects.toThrow("takes no more artifacts");
  await expect(connect(service.grpcAddress).run(run.id).artifacts.read("brief")).rejects.toMatchObject({
    code: "not_found",
  });
});

test("a write that passes the budget or breaks off leaves the earlier artifact and no bytes, and a deleted run leaves none", async () => {
  const weir = connect(service.grpcAddress);
  const run = await weir.dispatch(gate, {}, { budget: { maxArtifactBytes: MIB } });
  await run.artifacts.write("a", Buffer.alloc(MIB));
  await run.artifacts.write("a", "second");
  async function* broken() {
    yield Buffer.alloc(MIB / 2);
    await eventually(async () => expect(await piecesOf(run)).toBeGreaterThan(1));
    throw new Error("the disk broke");
  }
  await expect(run.artifacts.write("a", Buffer.alloc(20 * MIB))).rejects.toBeInstanceOf(BudgetExceededError);
  await expect(run.artifacts.write("a", broken())).rejects.toThrow("the disk broke");
  expect((await run.artifacts.read("a")).toString()).toBe("second");
  await eventually(async () => expect(await piecesOf(run)).toBe(1));
  await run.cancel();
  await weir.call(AdminService.method.deleteRun, byId(run));
  await eventually(async () => expect(await piecesOf(run)).toBe(0));
});

test("a handler whose lease was revoked cannot write", async () => {
  const [began, refused] = [deferred(), deferred<unknown>()];
  const { weir, flow } = serve(service.grpcAddress, async (_, task) => {
    began.resolve();
    await abortReason(task.signal);
    refused.resolve(await task.artifacts.write("late", "x").catch((error: unknown) => error));
    return {};
  });
  const run = await weir.dispatch(flow, {});
  await began.promise;
  await run.cancel();
  expect(await refused.promise).toMatchObject({
    code: "failed_precondition",
    message: expect.stringContaining("lease"),
  });
});

test("plain HTTP puts and gets one, and never shows it as a page", async () => {
  const weir = connect(service.grpcAddress);
  const run = await weir.dispatch(gate, {}, { budget: { maxArtifactBytes: MIB } });
  const url = `${service.httpUrl}/v1/runs/${run.id}/artifacts/${encodeURIComponent("a/b ł.html")}`;
  const headers = { "weir-namespace": weir.namespace, "content-type": "text/html" };
  const put = (body: string) => fetch(url, { method: "PUT", headers, body });
  expect(await (await put("<script>")).json()).toMatchObject({
    artifact: { name: "a/b ł.html", sizeBytes: "8" },
  });
  expect(await (await put("x".repeat(3 * MIB))).json()).toMatchObject({
    message: expect.stringContaining("max_artifact_bytes"),
  });
  const got = await fetch(url, { headers });
  expect([await got.text(), got.headers.get("content-disposition")]).toEqual(["<script>", "attachment"]);
});
