import * as os from "node:os";
import { expect, test } from "@jest/globals";
import { Code } from "@connectrpc/connect";
import type { Document } from "mongodb";
import { connect } from "../../service/src/store/mongo/connect.js";
import { range, signal, workflow } from "../support/definitions.js";
import { byId, Driver, refusal } from "../support/driver.js";
import { afterFile, freshDatabase, mongodbUri, startService, stubs, WeirProcess } from "../support/index.js";

const uriWith = (options: string) => `${mongodbUri}${mongodbUri.includes("?") ? "&" : "?"}${options}`;

async function open(options: string) {
  const given = { mongodbUri: uriWith(options), database: freshDatabase() };
  const database = await connect(given, { runtimeAdapters: { os }, monitorCommands: true });
  afterFile(() => database.db.client.close());
  return database;
}

test.each([
  ["readConcernLevel=local", /readConcernLevel.*only majority/],
  ["READCONCERNLEVEL=snapshot", /readConcernLevel.*only majority/],
  ["readPreference=secondaryPreferred&maxStalenessSeconds=90", /readPreference.*only primary/],
  ["readPreferenceTags=dc:east", /readPreferenceTags.*primary/],
  ["w=1", /option w,.*only majority/],
  ["journal=false", /journal.*on disk/],
  ["timeoutMS=500", /timeoutMS.*change streams/],
  ["socketTimeoutMS=1000", /socketTimeoutMS.*at least 3000/],
  ["maxPoolSize=1", /maxPoolSize.*at least 5/],
  ["promoteValues=false", /promoteValues.*encoded/],
  ["dbName=other", /dbName.*WEIR_MONGODB_DATABASE/],
  ["maxPoolSise=10", /"maxPoolSise".*does not know/],
  ["proxyPasswordhunter2", /^(?!.*hunter2).*unsupported options/],
])("%s is refused with its reason", async (options, reason) => {
  await expect(open(options)).rejects.toThrow(reason);
});

test.each([["serve"], ["shard"], ["token", "list"]])("weir %s stops at a refused option", async (...args) => {
  const weir = new WeirProcess(args, { WEIR_MONGODB_URI: uriWith("readConcernLevel=local") });
  expect(await weir.exited).toBe(1);
  expect(weir.output).toMatch(/^error: WEIR_MONGODB_URI .* readConcernLevel/);
});

test("the user's values take the place of Weir's defaults, and reach the driver unchanged", async () => {
  const given = {
    appName: "a b+c&d",
    serverSelectionTimeoutMS: 7001,
    connectTimeoutMS: 7002,
    heartbeatFrequencyMS: 7003,
    socketTimeoutMS: 7004,
    waitQueueTimeoutMS: 7005,
    maxPoolSize: 76,
    maxIdleTimeMS: 7007,
    retryWrites: true,
  };
  const pairs = Object.entries(given).map(
    ([name, value]) => `${name.toLowerCase()}=${encodeURIComponent(value)}`,
  );
  const database = await open(`${pairs.join("&")}&wtimeoutMS=7008&maxStalenessSeconds=90`);
  expect(database.db.client.options).toMatchObject(given);
  const sent: Document[] = [];
  database.db.client.on("commandStarted", ({ command }) => sent.push(command));
  await database.insertMissing("leases", [{}]);
  expect(sent).toMatchObject([{ writeConcern: { w: "majority", j: true, wtimeout: 7008 } }]);
});

test("with Atlas's options, a bound on staleness and a small pool, both kinds of watch work", async () => {
  const options =
    "retryWrites=true&w=majority&readConcernLevel=majority&maxStalenessSeconds=90&maxPoolSize=6";
  const service = await startService({ WEIR_MONGODB_URI: uriWith(options) });
  const weir = new Driver(service);
  const elsewhere = new Driver(await service.replica(), "gRPC", weir.namespace);
  const watching = new AbortController();
  const { monitor } = stubs(service, "gRPC", weir.namespace);
  const feed = () => monitor.watchRuns({}, watching)[Symbol.asyncIterator]();
  const feeds = range(4).map(feed);
  await Promise.all(feeds.map((each) => each.next()));
  expect((await refusal(feed().next(), Code.ResourceExhausted)).message).toContain("maxPoolSize");

  const run = await elsewhere.dispatch(workflow([signal("go")]));
  expect((await feeds[0]!.next()).value.runs).toMatchObject([{ id: run.id }]);
  const watch = weir.workflows.watchRun(byId(run), watching)[Symbol.asyncIterator]();
  await watch.next();
  await elsewhere.signal(run, "go");
  expect((await watch.next()).value.run.endTime).toBeDefined();
  expect(service.process.log.filter(({ level }) => Number(level) >= 40)).toEqual([]);
  watching.abort();
});
