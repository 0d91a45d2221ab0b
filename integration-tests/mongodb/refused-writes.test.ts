import { setTimeout as sleep } from "node:timers/promises";
import { beforeAll, expect } from "@jest/globals";
import { Code } from "@connectrpc/connect";
import type { Db } from "mongodb";
import { delay, range, task, workflow } from "../support/definitions.js";
import { Driver, eventually, PATIENCE, refusal } from "../support/driver.js";
import { Service, testWithMongod as test } from "../support/index.js";
import { type OwnMongodb, PASSWORD, startOwnMongodb } from "../support/own-mongodb.js";

let mongodb: OwnMongodb;
beforeAll(async () => void (mongodb = await startOwnMongodb()));

const WRITES = ["insert", "update", "delete"];
const SECRET = "the customer's card number";

const failWrites = (on: boolean, data: object) =>
  mongodb.admin({
    configureFailPoint: "failCommand",
    mode: on ? "alwaysOn" : "off",
    data: { failCommands: WRITES, appName: "weir", ...data },
  });

/** How MongoDB is made to refuse and to relent, what the caller must hear, and what the log must quote. */
const CAUSES: Record<string, [(db: Db, on: boolean) => Promise<unknown>, RegExp, RegExp]> = {
  "a block on writes": [
    (_db, on) => mongodb.admin({ setUserWriteBlockMode: 1, global: on }),
    /writes are blocked/,
    /User writes blocked/,
  ],
  "a revoked role": [
    (db, on) => db.command({ updateUser: "weir", roles: [on ? "read" : "readWrite"] }),
    /not authorized/,
    /not authorized on weir_\w+ to execute command/,
  ],
  "a validator": [
    (db, on) =>
      Promise.all(
        ["headers", "commits", "leases"].map((collMod) =>
          db.command({ collMod, validator: on ? { never: { $exists: true } } : {} }),
        ),
      ),
    /validator/,
    /Document failed validation/,
  ],
  "a quota on Atlas": [(_db, on) => failWrites(on, { errorCode: 8000 }), /quota/, /failCommand/],
};

const becomes = (status: number, ...services: Service[]) =>
  eventually(async () => {
    for (const { httpUrl } of services) expect((await fetch(`${httpUrl}/readyz`)).status).toBe(status);
  });

async function serve() {
  const { db, uri } = await mongodb.newDatabase();
  return { db, service: await new Service("serve", { WEIR_MONGODB_URI: uri }).start() };
}

test.each(Object.entries(CAUSES))(
  "under %s, callers hear the cause, the log has it once, and the replica is unready until it ends",
  async (_cause, [refuse, told, logged]) => {
    const { db, service } = await serve();
    const weir = new Driver(service);
    const definition = workflow([task("a")]);
    const run = await weir.dispatch(definition);

    await refuse(db, true);
    try {
      const calls = range(50).flatMap(() => [
        weir.dispatch(definition, { SECRET }),
        weir.signal(run, "go", { SECRET }),
      ]);
      for (const { message } of await Promise.all(calls.map((call) => refusal(call, Code.Unavailable)))) {
        expect(message).toMatch(told);
        expect(message).not.toMatch(/weir_|card/);
      }
      expect((await refusal(weir.poll("a"), Code.Unavailable)).message).toMatch(told);
      expect((await weir.get(run)).pendingSignals).toEqual([]);
      await becomes(503, service);
    } finally {
      await refuse(db, false);
    }

    await becomes(200, service);
    await weir.work("a", { a: 1 });
    expect(await weir.result(run)).toEqual({ a: 1 });
    expect((await weir.workflows.listRuns({})).runs).toHaveLength(1);
    await service.stop();
    const complaints = service.process.log.filter(({ level }) => Number(level) >= 40);
    expect(complaints).toMatchObject([
      { msg: "MongoDB refuses writes", reason: expect.stringMatching(logged) },
    ]);
    expect(service.process.output).not.toMatch(new RegExp(`${PASSWORD}|card`));
  },
);

test("a lease outlives a refusal that is longer than itself, though only another replica saw its heartbeats", async () => {
  const { db, service: sweeping } = await serve();
  const called = await sweeping.replica({ WEIR_SWEEP: "off" });
  const [refuse] = CAUSES["a revoked role"]!;
  const weir = new Driver(called);
  const leaving = await sweeping.replica({ WEIR_SWEEP: "off" });
  const first = new Driver(leaving, "gRPC", weir.namespace);
  const run = await first.dispatch(workflow([task("a", { lease: "4s", retry: { maxAttempts: 1 } })]));
  const leased = await first.lease("a");
  // Once the replica that has the run is gone, only the sweep can expire the lease.
  await leaving.stop();

  await refuse(db, true);
  await refusal(weir.workers.heartbeat({ tokens: [leased.token] }), Code.Unavailable);
  await becomes(503, sweeping, called);
  await sleep(4000);
  await refuse(db, false);
  await becomes(200, sweeping, called);
  expect(await weir.complete(leased, { a: 1 })).toBe("taken");
  expect(await weir.result(run)).toEqual({ a: 1 });
});

test("writes that keep failing with a code that proves nothing are logged, and sent again until they work", async () => {
  const { service } = await serve();
  const weir = new Driver(service);
  const definition = workflow([delay("0s")]);
  await weir.dispatch(definition);
  await failWrites(true, { errorCode: 8 });
  const dispatched = weir.dispatch(definition, {}, { wait: PATIENCE });
  try {
    expect((await service.process.logged("writes to MongoDB fail")).reason).toMatch(/failCommand/);
    await becomes(503, service);
  } finally {
    await failWrites(false, {});
  }
  expect((await dispatched).endTime).toBeDefined();
  await becomes(200, service);
});
