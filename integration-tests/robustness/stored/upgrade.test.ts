// The upgrade from format 1. A replica of Weir 0.1 is played by the commands that it would send.
import * as os from "node:os";
import { deflateRawSync } from "node:zlib";
import { beforeAll, expect, test } from "@jest/globals";
import { Binary, type Db, type Document } from "mongodb";
import { pino } from "pino";
import { addressOf } from "../../../service/src/engine/support/ids.js";
import { connect } from "../../../service/src/store/mongo/connect.js";
import { commitId } from "../../../service/src/store/mongo/documents.js";
import { prepare } from "../../../service/src/store/mongo/prepare.js";
import { newId } from "../../store/fixtures.js";
import { range } from "../../support/definitions.js";
import { byKey, Driver, eventually } from "../../support/driver.js";
import {
  afterFile,
  freshDatabase,
  mongodBinary,
  mongodbUri,
  Service,
  shard,
  sharded,
  WeirProcess,
} from "../../support/index.js";
import { startOwnMongodb } from "../../support/own-mongodb.js";
import { loggedErrors, openDatabase } from "../helpers.js";
import { loadFixture, NAMESPACE } from "./fixture.js";

type Stored = { _id: string; [field: string]: unknown };

const all = (db: Db, name: string, filter: Document = {}) =>
  db.collection<Stored>(name).find(filter).sort("_id").toArray();
const namesIn = async (db: Db) =>
  (await db.listCollections().toArray()).map(({ name, type }) => `${name} ${type}`).sort();
const envOf = (db: Db) => ({ WEIR_MONGODB_URI: mongodbUri, WEIR_MONGODB_DATABASE: db.databaseName });
const formatOf = async (db: Db) => (await all(db, "meta", { _id: "format" }))[0];
const FINISHED = { _id: "format", version: 2 };

/** As 0.1 left it: on a cluster, with both shards holding a part of each collection of runs. */
async function oldDatabase() {
  const db = openDatabase(freshDatabase());
  await loadFixture(db, "format-1.ejson");
  for (const name of sharded ? ["runs", "journal"] : []) {
    const [admin, namespace] = [db.client.db("admin"), `${db.databaseName}.${name}`];
    await admin.command({ shardCollection: namespace, key: { _id: 1 } });
    await admin.command({ split: namespace, middle: { _id: "8" } });
    for (const [_id, to] of [
      ["0", "shard0"],
      ["f", "shard1"],
    ])
      await eventually(() => admin.command({ moveChunk: namespace, find: { _id }, to }));
  }
  return db;
}

/** Skips the three seconds of watching for old replicas, as if a process had died just after them. */
const begin = (db: Db) =>
  db.collection<Stored>("meta").updateOne({ _id: "format" }, { $set: { version: 2, upgrading: true } });

/** Opens the database in this process, where nothing serves it afterwards. `before` is awaited before each change. */
async function upgrade(db: Db, before: (command: Document) => unknown = () => undefined) {
  const database = await connect({ mongodbUri, database: db.databaseName }, { runtimeAdapters: { os } });
  const alter = database.alter.bind(database);
  database.alter = async (command, on) => (await before(command), alter(command, on));
  const logged: Document[] = [];
  const log = pino({ level: "error" }, { write: (line) => logged.push(JSON.parse(line)) });
  await prepare(database, log).finally(() => database.db.client.close());
  return logged;
}

const bodyOf = (events: object[], rests: boolean | string = true) => JSON.stringify([0, 0, 1, rests, events]);
const commit = (runId: string, position: number, fields: Document = {}) => ({
  _id: commitId({ runId, position }),
  writer: "old",
  serial: position,
  body: bodyOf([]),
  ...fields,
});
const header = (id: string, fields: Document = {}) => ({
  _id: addressOf(id),
  id,
  ns: "more",
  position: 1,
  writer: "old",
  body: bodyOf([]),
  ...fields,
});
const ledger = (id: string, scope: unknown[]) =>
  header(id, {
    ns: "more/ledgers",
    body: bodyOf([{ type: "runDispatched", origin: { key: JSON.stringify(scope) } }]),
  });

const ids = {
  undoFailed: newId(),
  undoFailedAtOnce: newId(),
  undoFailedInLarge: newId(),
  group: newId(),
  queue: newId(),
  orphan: newId(),
  rootless: newId(),
};
const [undone, quoting, damaged, deletedRoot] = [newId(), newId(), newId(), newId()];

/** Adds to the fixture a case of each thing that the upgrade must put right, and some that it must leave alone. */
async function addCases(db: Db) {
  const undo = (succeeded: boolean) => bodyOf([{ type: "undoEnded", succeeded }]);
  const { undoFailedAtOnce, undoFailedInLarge } = ids;
  await db
    .collection<Stored>("runs")
    .insertMany([
      ...[ids.undoFailed, undoFailedInLarge, undone, quoting, deletedRoot].map((id) => header(id)),
      header(undoFailedAtOnce, { body: undo(false) }),
      header(damaged, { ns: "more/ledgers", body: new Binary(Buffer.from("rubbish")) }),
      ledger(ids.group, [1, "llm", "customer 7"]),
      ledger(ids.queue, [2, "default", ""]),
      ledger(ids.orphan, [0, newId(), ""]),
      ledger(ids.rootless, [0, deletedRoot, ""]),
    ]);
  await db
    .collection<Stored>("journal")
    .insertMany([
      commit(ids.undoFailed, 1, { body: undo(false) }),
      commit(undoFailedInLarge, 1, { body: new Binary(deflateRawSync(undo(false))) }),
      commit(undone, 1, { body: undo(true) }),
      commit(quoting, 1, { body: bodyOf([{ type: "signalReceived", data: undo(false) }]) }),
      commit(deletedRoot, 1, { body: bodyOf([], "deleted"), due: 9e12 }),
      commit(ids.orphan, 1),
      commit(ids.rootless, 1),
    ]);
  await db.collection<Stored>("snapshots").insertOne({ _id: ids.orphan });
}

/** All that is stored of runs, less the times that depend on when the upgrade ran. */
async function contents(db: Db) {
  const stored = await Promise.all(["headers", "commits", "snapshots"].map((name) => all(db, name)));
  const timeless = stored.map((documents) =>
    documents.map((each) => ({ ...each, due: each.due !== undefined })),
  );
  return { timeless, names: await namesIn(db), format: await formatOf(db) };
}

let upgraded: Db;
let changes = 0;

beforeAll(async () => {
  upgraded = await oldDatabase();
  await addCases(upgraded);
  await begin(upgraded);
  await upgrade(upgraded, (command) => command.createIndexes ?? changes++);
});

test("runs with a failed compensation are flagged, wherever the event is stored, and no others", async () => {
  const flagged = await all(upgraded, "headers", { undoFailed: true });
  expect(flagged.map(({ id }) => id)).toEqual(
    [ids.undoFailed, ids.undoFailedAtOnce, ids.undoFailedInLarge].sort(),
  );
});

test("the ledgers of shared limits get their label and fall due, and those of trees without a root go", async () => {
  for (const [id, limit] of [
    [ids.group, '[1,"llm",""]'],
    [ids.queue, '[2,"default",""]'],
  ]) {
    const due = { $lte: Date.now() };
    expect(await all(upgraded, "headers", { id, due })).toMatchObject([
      { labels: [JSON.stringify(["limit", limit])] },
    ]);
  }
  const gone = { _id: { $regex: `^(${addressOf(ids.orphan)}|${addressOf(ids.rootless)})` } };
  for (const name of ["headers", "commits", "snapshots"]) expect(await all(upgraded, name, gone)).toEqual([]);
  expect(await all(upgraded, "headers", { ns: `${NAMESPACE}/ledgers` })).toHaveLength(1);
});

test("runs that have been queued since their dispatch fall due, as a definition names a run", async () => {
  const queued = await all(upgraded, "headers", { position: 0, lane: { $exists: true } });
  expect(queued.length).toBeGreaterThan(0);
  for (const { due } of queued) expect(due).toBeLessThanOrEqual(Date.now());
});

test("every read and write of a replica of 0.1 fails, and none finds nothing", async () => {
  const [{ _id: stored }] = (await all(upgraded, "headers")) as [Stored];
  for (const name of ["runs", "journal"]) {
    const old = upgraded.collection<Stored>(name);
    for (const filter of [
      { _id: { $in: [stored] } },
      { _id: { $in: ["none"] } },
      { due: { $gte: 0, $lte: 1 } },
    ])
      await expect(old.find(filter, { readConcern: "majority" }).toArray()).rejects.toThrow(/stop Weir 0.1/);
    await expect(
      old.find({ lane: "l" }, { hint: "lane", projection: { id: 1 } }).toArray(),
    ).rejects.toThrow();
    await expect(old.insertOne({ _id: "new" })).rejects.toThrow(/view/);
    await expect(old.updateOne({ _id: stored }, { $set: { due: 1 } })).rejects.toThrow(/view/);
    await expect(old.deleteMany({ _id: stored })).rejects.toThrow(/view/);
  }
});

test("an upgrade that dies before each of its changes in turn ends as one that does not", async () => {
  const db = await oldDatabase();
  await addCases(db);
  await begin(db);
  // Each start gets one change further than any before it.
  const made = new Set<string>();
  let deaths = 0;
  for (let over = false; !over;) {
    let fresh = 0;
    over = await upgrade(db, (command) => {
      const change = JSON.stringify(command).replace(/"due":\d+/g, "");
      if (command.createIndexes || made.has(change)) return;
      if (fresh++ > 0) throw new Error("died");
      made.add(change);
    }).then(
      () => true,
      (error) => (expect(error.message).toBe("died"), deaths++, false),
    );
  }
  expect(deaths).toBeGreaterThanOrEqual(changes - 2);
  expect(await contents(db)).toEqual(await contents(upgraded));
});

test("a slow upgrade changes nothing once another has finished and the runs have moved on", async () => {
  const db = await oldDatabase();
  await addCases(db);
  await begin(db);
  let overtaken = false;
  await upgrade(db, async (command) => {
    if (overtaken || !JSON.stringify(command).includes("undoFailed")) return;
    overtaken = true;
    await upgrade(db);
    await db
      .collection("headers")
      .updateMany({ undoFailed: true }, { $unset: { undoFailed: 1 }, $inc: { position: 1 } });
  });
  expect([overtaken, await all(db, "headers", { undoFailed: true })]).toEqual([true, []]);
});

test("what 0.1 writes between a rename and its view is kept, unless its place is taken", async () => {
  const db = await oldDatabase();
  const [moved, forked, created] = [newId(), newId(), newId()];
  await db.collection<Stored>("runs").insertMany([header(moved), header(forked, { position: 2 })]);
  await db.collection<Stored>("journal").insertMany([commit(moved, 1), commit(forked, 1)]);
  await begin(db);
  const late: Record<string, Stored[]> = {
    journal: [commit(moved, 1), commit(moved, 2), commit(forked, 1, { writer: "zombie" }), commit(forked, 2)],
    runs: [header(created)],
  };
  const logged = await upgrade(db, async ({ create }) => {
    const documents = late[create]?.splice(0) ?? [];
    if (documents.length > 0) await db.collection<Stored>(create).insertMany(documents);
  });
  const commitsOf = (id: string) => all(db, "commits", { _id: { $regex: `^${id}` } });
  expect(await commitsOf(moved)).toEqual([commit(moved, 1), commit(moved, 2)]);
  expect(await commitsOf(forked)).toEqual([commit(forked, 1)]);
  expect(await all(db, "headers", { id: forked })).toMatchObject([{ position: 0, due: expect.any(Number) }]);
  expect(await all(db, "headers", { id: created })).toEqual([header(created)]);
  expect(logged).toMatchObject([{ run: forked }]);
  expect(await namesIn(db)).toEqual(await namesIn(upgraded));
});

test("no command opens the database while a replica of 0.1 sweeps it, and nothing changes", async () => {
  const db = await oldDatabase();
  const journal = db.collection("journal");
  await journal.updateMany({}, { $unset: { due: 1 } });
  const snapshot = async () => [
    await namesIn(db),
    ...(await Promise.all(["meta", "runs", "journal"].map((name) => all(db, name)))),
  ];
  const before = await snapshot();
  const sweep = setInterval(() => {
    void journal.updateMany(
      { due: { $lte: Date.now() } },
      { $set: { due: Date.now() + 5000, claim: "old" } },
    );
  }, 500);
  afterFile(() => clearInterval(sweep));
  const commands = [["serve"], ["dev"], ["token", "list"], ...(sharded ? [["shard"]] : [])];
  for (const weir of commands.map((args) => new WeirProcess(args, envOf(db)))) {
    expect(await weir.exited).toBe(1);
    expect(weir.output).toMatch(/^error: a replica of Weir 0.1 is running.*Stop all the 0.1 replicas first/m);
  }
  clearInterval(sweep);
  expect(await snapshot()).toEqual(before);
});

test("a backup of format 1 that was restored over an upgraded database is refused", async () => {
  const db = await oldDatabase();
  await db.collection<Stored>("headers").insertOne(header(newId()));
  await expect(upgrade(db)).rejects.toThrow(/format 1.*"headers".*restore it into an empty one/);
  expect(await formatOf(db)).toMatchObject({ version: 1 });
});

test("replicas and commands that start at once all open it, with no more than the role readWrite", async () => {
  const ownMongodb = Boolean(mongodBinary) && !sharded;
  const { db, uri } = !ownMongodb
    ? await oldDatabase().then((db) => ({ db, uri: mongodbUri }))
    : await (await startOwnMongodb()).newDatabase();
  if (ownMongodb) await loadFixture(db, "format-1.ejson");
  const env = { ...envOf(db), WEIR_MONGODB_URI: uri };
  const token = new WeirProcess(["token", "create", "me", "--namespaces=*", "--roles=admin"], env);
  const [services] = await Promise.all([
    Promise.all(range(3).map(() => new Service("serve", env).start())),
    sharded && shard(db.databaseName),
  ]);
  expect(await token.exited).toBe(0);
  expect([await formatOf(db), await namesIn(db)]).toEqual([FINISHED, await namesIn(upgraded)]);
  expect(await all(db, "commits", { _id: { $regex: "^0{32}" } })).toEqual([]);
  for (const service of services) {
    const { run } = await new Driver(service, "gRPC", NAMESPACE).workflows.getRun(byKey("cancelled"));
    expect([run?.cancelReason, loggedErrors(service)]).toEqual(["not needed", []]);
  }
});
