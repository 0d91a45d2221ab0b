import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "@jest/globals";
import { GateAnswer, RunStatus, RunStatusSchema } from "@weir/sdk/proto";
import { FORMAT_VERSION } from "../../../service/src/store/format.js";
import { range } from "../../support/definitions.js";
import { byKey, byName, Driver, eventually, stateOf } from "../../support/driver.js";
import { freshDatabase, mongodbUri, startService, WeirProcess } from "../../support/index.js";
import { ROOT } from "../../support/weir-process.js";
import { loggedErrors, openDatabase } from "../helpers.js";
import { FIXTURES, ITEM_COUNT, loadFixture, NAMESPACE, readFixture } from "./fixture.js";

/** A format gets its fixture when it is released. Until then it may change. */
const isReleased = !readFileSync(join(ROOT, "CHANGELOG.md"), "utf8").includes("(unreleased)");

test("the last released format has a fixture, with every status, a snapshot and a registered workflow", () => {
  const format = isReleased ? FORMAT_VERSION : FORMAT_VERSION - 1;
  const { runs, headers = runs, snapshots, workflows, waits } = readFixture(`format-${format}.ejson`);
  const stored = headers!.map(({ status }) => Number(status));
  expect(
    RunStatusSchema.values
      .filter(({ number }) => number > 0 && !stored.includes(number))
      .map(({ name }) => name),
  ).toEqual([]);
  for (const documents of [snapshots, workflows, waits]) expect(documents!.length).toBeGreaterThan(0);
});

test.each(readdirSync(FIXTURES))("every run in %s finishes with the right state", async (file) => {
  const name = freshDatabase();
  await loadFixture(openDatabase(name), file);
  const service = await startService({ WEIR_MONGODB_DATABASE: name });
  const weir = new Driver(service, "gRPC", NAMESPACE);
  const { workflows } = weir;
  const get = async (key: string) => (await workflows.getRun(byKey(key))).run!;
  const result = async (key: string) => weir.result(await get(key));
  const finished = { finished: true };

  await workflows.retryRun(byKey("failed"));
  await workflows.resumeRun(byKey("paused"));
  await workflows.answerGate({ ...byKey("gate"), answer: GateAnswer.APPROVE });
  const signalled = await get("signal");
  expect(await weir.signal(signalled, "kept", {}, { signalId: "once" })).toMatchObject({ duplicate: true });
  await weir.signal(signalled, "go", { go: true });
  expect(await workflows.dispatch({ ...byName("registered"), idempotencyKey: "queued" })).toMatchObject({
    created: false,
    mismatch: false,
  });
  await workflows.dispatch({ ...byName("registered"), idempotencyKey: "new" });
  const tasks = { finish: 5, flaky: 1, undo: 1, child: 1, item: ITEM_COUNT / 2, slow: 1 };
  for (const [handler, count] of Object.entries(tasks)) {
    for (const leased of await weir.leaseMany(handler, count)) await weir.complete(leased, finished);
  }

  for (const key of ["queued", "new", "paused", "leased", "delayed"])
    expect(await result(key)).toEqual(finished);
  expect((await get("completed")).stateJson).toBe(
    '{"long":12345678901234567890,"text":"żółć\\u0000","early":true}',
  );
  expect(await result("gate")).toEqual({ 0: { approved: true, data: {} }, ...finished });
  expect(await result("failed")).toEqual({ early: true, ...finished });
  expect(await get("cancelled")).toMatchObject({ status: RunStatus.CANCELLED, cancelReason: "not needed" });
  expect(await result("signal")).toEqual({ go: true, kept: true });
  expect(await result("waiter")).toEqual({ other: { go: true, kept: true } });
  const undone = await weir.ended(await get("compensating"));
  expect(undone).toMatchObject({
    status: RunStatus.FAILED,
    compensation: { undoneCount: 1, remainingCount: 0 },
  });
  expect(stateOf(undone)).toMatchObject({ early: true });
  expect((await result("snapshot")).each_results.results).toEqual(
    range(ITEM_COUNT).map((index) => ({ index, output: finished })),
  );
  expect(await result("tree")).toMatchObject({ items: [1, 2], ...finished });
  await eventually(async () =>
    expect((await get("tree")).budget?.usage?.tree).toMatchObject({ costUnits: 6n, runs: 3 }),
  );

  await eventually(async () => {
    const { runs } = await workflows.listRuns({});
    expect(runs.map(({ endTime }) => endTime !== undefined)).toEqual(Array(16).fill(true));
    for (const run of runs) expect(await weir.events(run)).toHaveLength(Number(run.sequence));
  });
  expect(loggedErrors(service)).toEqual([]);
});

test("a database in a newer format is refused by name, and left as it is", async () => {
  const name = freshDatabase();
  const database = openDatabase(name);
  const format = { _id: "format", version: FORMAT_VERSION + 1 };
  await database.collection<typeof format>("meta").insertOne(format);
  const weir = new WeirProcess(["serve"], { WEIR_MONGODB_URI: mongodbUri, WEIR_MONGODB_DATABASE: name });
  expect(await weir.exited).toBe(1);
  expect(weir.output).toMatch(new RegExp(`${name}.* is in format ${format.version}.*upgrade Weir`));
  expect((await database.listCollections().toArray()).map((collection) => collection.name)).toEqual(["meta"]);
  expect(await database.collection("meta").find().toArray()).toEqual([format]);
});
