import * as os from "node:os";
import { afterAll, beforeAll, describe, expect, test } from "@jest/globals";
import { MongoClient } from "mongodb";
import { range, signal, task, workflow } from "./support/definitions.js";
import { byId, Driver, inline } from "./support/driver.js";
import {
  freshDatabase,
  mongodbUri,
  Service,
  shard,
  sharded,
  startService,
  WeirProcess,
} from "./support/index.js";

const mongo = new MongoClient(mongodbUri, { runtimeAdapters: { os } });
afterAll(() => mongo.close());

async function shardsHolding(database: string, collection: string) {
  const counts = await mongo
    .db(database)
    .collection(collection)
    .aggregate([{ $collStats: { count: {} } }])
    .toArray();
  return counts.filter(({ count }) => count > 0).length;
}

function startUnsharded(database: string) {
  return new Service("serve", { WEIR_MONGODB_URI: mongodbUri, WEIR_MONGODB_DATABASE: database }).start();
}

(sharded ? describe.skip : describe)("on a replica set", () => {
  test("weir shard says that it needs a mongos, and creates nothing", async () => {
    const database = freshDatabase();
    const weir = new WeirProcess(["shard", "--mongodb-database", database], { WEIR_MONGODB_URI: mongodbUri });
    expect(await weir.exited).toBe(1);
    expect(weir.output).toMatch(/^error: this MongoDB is not a sharded cluster.*mongos/);
    expect(await mongo.db(database).listCollections().toArray()).toEqual([]);
  });
});

(sharded ? describe : describe.skip)("on a sharded cluster", () => {
  test("weir shard spreads a database that is in use, and changes nothing when it is repeated", async () => {
    const database = freshDatabase();
    const weir = new Driver(await startUnsharded(database));
    const dispatch = (n: number) =>
      weir.workflows.dispatch({ ...inline(workflow([signal("go")])), idempotencyKey: `key ${n}` });
    const ids = (await Promise.all(range(40).map(dispatch))).map(({ run }) => run!.id);

    let done = false;
    const sharding = shard(database).finally(() => (done = true));
    while (!done) {
      const [again, fresh] = await Promise.all([dispatch(ids.length - 20), dispatch(ids.length)]);
      expect([again.created, again.run!.id, fresh.created]).toEqual([false, ids.at(-20), true]);
      await weir.signal(fresh.run!, "noise");
      ids.push(fresh.run!.id);
    }
    const printed = await sharding;
    expect(printed.match(/ is on \w+, \w+\n/g)).toHaveLength(7);

    for (const [n, id] of ids.entries()) {
      const { run } = await weir.signal({ id }, "go", { n });
      expect([run!.stateJson, run!.pendingSignals]).toEqual([JSON.stringify({ n }), n < 40 ? [] : ["noise"]]);
    }
    expect(await mongo.db(database).collection("headers").countDocuments()).toBe(ids.length);

    const config = mongo.db("config");
    const { uuid } = (await config
      .collection<{ _id: string; uuid: unknown }>("collections")
      .findOne({ _id: `${database}.headers` }))!;
    const chunks = () => config.collection("chunks").find({ uuid }).sort({ min: 1 }).toArray();
    const before = await chunks();
    expect(await shard(database)).toBe(printed);
    expect(await chunks()).toEqual(before);
  }, 180_000);

  test("two databases can be sharded at once", async () => {
    const outputs = await Promise.all([shard(freshDatabase()), shard(freshDatabase())]);
    expect(outputs.join("").match(/ is on \w+, \w+\n/g)).toHaveLength(14);
  }, 180_000);

  test("a collection that is too large to move at once is left to the balancer", async () => {
    const database = freshDatabase();
    const namespace = `${database}.snapshots`;
    const text = "x".repeat(100_000);
    const snapshots = mongo.db(database).collection<{ _id: string; text: string }>("snapshots");
    await snapshots.insertMany(range(25).map((n) => ({ _id: `f${n}`, text })));
    await mongo.db("admin").command({ shardCollection: namespace, key: { _id: 1 } });
    await mongo.db("admin").command({ configureCollectionBalancing: namespace, chunkSize: 1 });
    expect(await shard(database)).toMatch(/snapshots is on \w+; too large.*\n.*waits is on \w+, \w+\n/);
  }, 180_000);

  test("keys that race on two replicas make one run each, on both shards", async () => {
    const service = await startService();
    const one = new Driver(service);
    const other = new Driver(await service.replica(), "gRPC", one.namespace);
    const races = range(40).map(async (n) => {
      const request = { ...inline(workflow([task("a")])), idempotencyKey: `key ${n}` };
      const answers = await Promise.all(
        [one, other, one, other].map(({ workflows }) => workflows.dispatch(request)),
      );
      expect(new Set(answers.map(({ run }) => run!.id)).size).toBe(1);
      expect(answers.filter(({ created }) => created)).toHaveLength(1);
    });
    await Promise.all(races);
    await one.leaseMany("a", 40);
    const database = service.env.WEIR_MONGODB_DATABASE!;
    expect([await shardsHolding(database, "headers"), await shardsHolding(database, "commits")]).toEqual([
      2, 2,
    ]);
  });

  test("with two mongos, replicas start, and every list shows the run that was just dispatched", async () => {
    expect(mongodbUri).toContain(",");
    const service = await startService();
    for (const replica of await Promise.all(range(5).map(() => service.replica()))) await replica.stop();
    const weir = new Driver(service);
    for (let round = 0; round < 150; round++) {
      const { id } = await weir.dispatch(workflow([signal("go")]));
      expect((await weir.workflows.listRuns({ pageSize: 1 })).runs).toMatchObject([{ id }]);
    }
  });

  describe("while the shards are idle", () => {
    let one: Driver;
    let other: Driver;

    beforeAll(async () => {
      const service = await startService({ WEIR_SWEEP: "off" });
      one = new Driver(service);
      other = new Driver(await service.replica(), "gRPC", one.namespace);
    });

    // If idle servers held notices back, each round would take seconds, and the test would time out.
    test("one replica wakes another's watcher, 30 times in a row", async () => {
      for (let round = 0; round < 30; round++) {
        const run = await one.dispatch(workflow([signal("go")]));
        const watch = other.workflows.watchRun(byId(run))[Symbol.asyncIterator]();
        await watch.next();
        await one.signal(run, "go");
        expect((await watch.next()).value.run.endTime).toBeDefined();
      }
    });
  });
});
