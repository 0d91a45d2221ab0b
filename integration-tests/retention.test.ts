import * as os from "node:os";
import { Code } from "@connectrpc/connect";
import { beforeAll, expect, test } from "@jest/globals";
import { RunStatus } from "@weir/sdk/proto";
import { MongoClient, type Db } from "mongodb";
import { signal, start, task, workflow } from "./support/definitions.js";
import { byId, byKey, Driver, eventually, refusal, stateOf } from "./support/driver.js";
import { afterFile, mongodbUri, startService, stubs, type Service } from "./support/index.js";

let service: Service;
let other: Service;
let db: Db;

beforeAll(async () => {
  service = await startService();
  other = await service.replica();
  const client = new MongoClient(mongodbUri, { runtimeAdapters: { os } });
  afterFile(() => client.close());
  db = client.db(service.env.WEIR_MONGODB_DATABASE);
});

function enter() {
  const weir = new Driver(service);
  const { admin } = stubs(service, "gRPC", weir.namespace);
  const gone = (run: { id: string }, on = weir) => eventually(() => refusal(on.get(run), Code.NotFound));
  const deleted = (run: { id: string }) => eventually(() => admin.deleteRun(byId(run)));
  const kept = async (run: { id: string }) =>
    (await refusal(admin.deleteRun(byId(run)), Code.FailedPrecondition)).message;
  return { weir, admin, gone, deleted, kept };
}

const quick = workflow([{ delay: { duration: "0s" } }]);

test("a deleted run is gone on every replica, and its key starts a new run at once", async () => {
  const { weir, admin, gone } = enter();
  const elsewhere = new Driver(other, "gRPC", weir.namespace);
  const first = await weir.dispatch(quick, { n: 1 }, { idempotencyKey: "k" });
  expect((await elsewhere.get(first)).status).toBe(RunStatus.COMPLETED);

  await admin.deleteRun(byKey("k"));
  await refusal(weir.get(first), Code.NotFound);
  await refusal(admin.deleteRun(byId(first)), Code.NotFound);
  await gone(first, elsewhere);

  const second = await elsewhere.dispatch(quick, { n: 2 }, { idempotencyKey: "k" });
  expect([second.id === first.id, stateOf(await weir.get(second))]).toEqual([false, { n: 2 }]);
  await refusal(weir.get(first), Code.NotFound);
});

test("a replica that has a failed run cached cannot bring it back", async () => {
  const { weir, deleted } = enter();
  const run = await weir.dispatch(workflow([task("a")]));
  await weir.fail(await weir.lease("a"));
  const elsewhere = new Driver(other, "gRPC", weir.namespace);
  await elsewhere.failure(run);
  await deleted(run);
  await refusal(elsewhere.workflows.retryRun(byId(run)), Code.NotFound);
});

test("the history of a deleted run goes once its tombstone is due", async () => {
  const { weir, deleted } = enter();
  const run = await weir.dispatch(workflow([task("a"), task("b")]));
  await weir.work("a");
  await weir.work("b");
  await deleted(run);
  const own = { ns: weir.namespace };
  await refusal(weir.get(run), Code.NotFound);
  expect(await db.collection("commits").countDocuments(own)).toBeGreaterThan(1);

  await db
    .collection("commits")
    .updateMany({ ...own, due: { $exists: true } }, { $set: { due: Date.now() } });
  await eventually(async () => expect(await db.collection("commits").countDocuments(own)).toBe(0));
  expect(await db.collection("headers").countDocuments(own)).toBe(0);
});

test("a live run is not deleted, nor what a live run needs", async () => {
  const { weir, deleted, kept } = enter();
  const [done, pending] = [await weir.dispatch(quick), await weir.dependency()];
  const waiter = await weir.dispatch(workflow([{ waitForWorkflows: { stateKey: "ids" } }]), {
    ids: [done.id, pending.id],
  });
  expect(await kept(waiter)).toContain("it is live");
  expect(await kept(done)).toContain(`run ${waiter.id}, which is live or may be retried, waits for it`);

  await pending.complete();
  await weir.result(waiter);
  await deleted(done);
});

test("a run that a later step names is kept", async () => {
  const { weir, deleted, kept } = enter();
  const named = await weir.dispatch(quick, { from: "named" });
  const later = await weir.dispatch(workflow([signal("go"), { waitForWorkflow: { runId: named.id } }]));
  await eventually(async () =>
    expect(await db.collection("waits").countDocuments({ waiter: later.id })).toBe(1),
  );
  expect(await kept(named)).toContain(later.id);

  await weir.signal(later, "go");
  expect(await weir.result(later)).toEqual({ from: "named" });
  await deleted(named);
});

test("children stay while their parent is live, and a parent while its children are", async () => {
  const { weir, deleted, kept } = enter();
  const parent = await weir.dispatch(workflow([start([task("child")]), signal("go")]), { items: [1, 2] });
  const first = { id: (await weir.work("child")).runId };
  await weir.until(parent, RunStatus.WAITING_FOR_SIGNAL);
  expect(await kept(first)).toContain("started it");

  await weir.signal(parent, "go");
  await deleted(first);
  expect(await kept(parent)).toContain("its descendant");
  await weir.work("child");
  await deleted(parent);
});

test("retention is off until set, counts from a run's end, and keeps to its namespace", async () => {
  const { weir, admin, gone } = enter();
  const neighbour = enter();
  const [ended, live] = [await weir.dispatch(quick), await weir.dispatch(workflow([signal("go")]))];
  const foreign = await neighbour.weir.dispatch(quick);
  expect((await admin.getRetention({})).keepFor).toBeUndefined();

  await admin.setRetention({ keepFor: { seconds: 2n } });
  expect((await stubs(other, "gRPC", weir.namespace).admin.getRetention({})).keepFor).toMatchObject({
    seconds: 2n,
  });
  await gone(ended);
  const { run } = await weir.signal(live, "go");
  await gone(live);
  const endedMs = Number(run!.endTime!.seconds) * 1000 + run!.endTime!.nanos / 1e6;
  const tombstone = await db
    .collection("commits")
    .findOne({ ns: weir.namespace, body: /deleted/ }, { sort: { due: -1 } });
  expect(JSON.parse(tombstone!.body)[2]).toBeGreaterThanOrEqual(endedMs + 2000);
  expect((await neighbour.weir.get(foreign)).status).toBe(RunStatus.COMPLETED);

  await admin.setRetention({});
  expect((await admin.getRetention({})).keepFor).toBeUndefined();
});

test("a run that a queued run names is kept", async () => {
  const { weir, kept } = enter();
  const named = await weir.dispatch(quick);
  const later = await weir.dispatch(workflow([task("unserved"), { waitForWorkflow: { runId: named.id } }]));
  expect(await kept(named)).toContain(later.id);
});

test("a run is kept while an attempt that it revoked may still report", async () => {
  const { weir, deleted, kept } = enter();
  const run = await weir.dispatch(workflow([task("a")]));
  const leased = await weir.lease("a");
  await weir.workflows.cancelRun(byId(run));
  expect(await kept(run)).toContain("an attempt that it revoked");
  await weir.complete(leased);
  await deleted(run);
});

async function failedTree(weir: Driver) {
  const steps = [start([task("child")], { groupKey: "all" }), { waitForWorkflows: { groupKey: "all" } }];
  const parent = await weir.dispatch(workflow(steps, { budget: { maxTreeCostUnits: 5 } }), { items: [1] });
  const leased = await weir.lease("child");
  await weir.fail(leased);
  await weir.failure(parent);
  return [parent, { id: leased.runId }] as const;
}

test.each(["parent", "child"])(
  "a failed parent and its failed child can be deleted, the %s first",
  async (first) => {
    const { weir, deleted } = enter();
    const family = await failedTree(weir);
    for (const run of first === "parent" ? family : family.toReversed()) await deleted(run);
  },
);

test("a failed parent and its failed child expire, and their ledger with them", async () => {
  const { weir, admin, gone } = enter();
  const family = await failedTree(weir);
  await admin.setRetention({ keepFor: { seconds: 1n } });
  for (const run of family) await gone(run);
  await eventually(async () =>
    expect(await db.collection("headers").countDocuments({ ns: `${weir.namespace}/ledgers` })).toBe(0),
  );
});

test("a child that outlives its root cannot spend outside the tree's budget", async () => {
  const { weir, deleted } = enter();
  const [parent, child] = await failedTree(weir);
  await deleted(parent);
  await weir.workflows.retryRun(byId(child));
  await eventually(async () => {
    expect(await weir.poll("child", { wait: { nanos: 200_000_000 } })).toEqual([]);
    expect((await weir.get(child)).failure?.message).toContain("the tree's budget");
  });
});

test("a run whose compensation has failed does not expire while that is owed", async () => {
  const { weir, admin, gone } = enter();
  const run = await weir.dispatch(
    workflow([{ ...task("charge"), compensation: { handler: "refund" } }, task("b")]),
  );
  await weir.work("charge");
  await weir.workflows.cancelRun(byId(run));
  await weir.fail(await weir.lease("refund"));
  const later = await weir.dispatch(quick);
  await admin.setRetention({ keepFor: { seconds: 1n } });
  await gone(later);

  await weir.workflows.retryRun(byId(run));
  await weir.work("refund");
  await gone(run);
});
