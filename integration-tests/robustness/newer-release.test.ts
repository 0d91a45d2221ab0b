import { Code } from "@connectrpc/connect";
import { beforeAll, describe, expect, test } from "@jest/globals";
import type { LeasedTask, Run } from "@weir/sdk/proto";
import type { Db } from "mongodb";
import { addressOf } from "../../service/src/engine/support/ids.js";
import { FORMAT_VERSION } from "../../service/src/store/format.js";
import { commitId } from "../../service/src/store/mongo/documents.js";
import { signal, task, workflow } from "../support/definitions.js";
import { byId, Driver, eventually, PATIENCE, refusal } from "../support/driver.js";
import { startService } from "../support/index.js";
import { loggedErrors, openDatabase } from "./helpers.js";

type Stored = { _id: string; [field: string]: unknown };

const UNKNOWN_EVENT = [0, 0, 1, true, [{ type: "runTeleported" }]];

async function append(db: Db, { id: runId }: Run, body: unknown[]) {
  const commits = db.collection<Stored>("commits");
  const position = 1 + (await commits.countDocuments({ _id: { $regex: `^${runId}:` } }));
  await commits.insertOne({
    _id: commitId({ runId, position }),
    writer: "newer",
    serial: 1,
    body: JSON.stringify(body),
  });
  return position;
}

/** Each stores for a run what a newer release might. */
const NOVELTIES: Record<string, (db: Db, run: Run) => Promise<unknown>> = {
  "an unknown event": (db, run) => append(db, run, UNKNOWN_EVENT),
  "an unknown kind of commit": (db, run) => append(db, run, [0, 0, 1, "archived", []]),
  async "an unknown event behind a snapshot"(db, run) {
    await append(db, run, UNKNOWN_EVENT);
    const position = await append(db, run, [0, 0, 1, true, []]);
    await db
      .collection<Stored>("snapshots")
      .insertOne({ _id: run.id, position, text: "{}", eventTypes: 1000 });
    await db
      .collection<Stored>("headers")
      .updateOne({ _id: addressOf(run.id) }, { $set: { snapshot: true } });
  },
  "a definition with an unknown field": (db, { definitionHash }) =>
    db
      .collection<Stored>("definitions")
      .updateOne({ _id: { $regex: `:${definitionHash}$` } }, [
        { $set: { json: { $replaceOne: { input: "$json", find: "{", replacement: '{"teleports":true,' } } } },
      ]),
};

const definitionOf = (name: string) => workflow([task("a", { lease: "600s" })], { name });
const result = ({ token }: LeasedTask) => ({
  token,
  outcome: { case: "outputJson" as const, value: '{"a":1}' },
});

describe("a run that a newer release has written to", () => {
  const runs = new Map<string, { run: Run; leased: LeasedTask }>();
  let service: Awaited<ReturnType<typeof startService>>;
  let weir: Driver;

  beforeAll(async () => {
    service = await startService();
    const before = new Driver(service);
    for (const name of [...Object.keys(NOVELTIES), "plain"]) {
      const run = await before.dispatch(definitionOf(name), {}, { idempotencyKey: name });
      runs.set(name, { run, leased: await before.lease("a") });
    }
    await service.stop();
    const db = openDatabase(service.env.WEIR_MONGODB_DATABASE);
    for (const [name, store] of Object.entries(NOVELTIES)) await store(db, runs.get(name)!.run);
    weir = new Driver(await service.start(), "gRPC", before.namespace);
  });

  test.each(Object.keys(NOVELTIES))("with %s is UNAVAILABLE to every call, and never stale", async (name) => {
    const { run, leased } = runs.get(name)!;
    const { workflows, workers } = weir;
    const calls = [
      weir.get(run),
      weir.events(run),
      weir.signal(run, "go"),
      workflows.cancelRun(byId(run)),
      workflows.listEvents(byId(run)),
      workflows.listRuns({ workflowName: name }),
      weir.dispatch(definitionOf("plain"), {}, { idempotencyKey: name }),
      workers.heartbeat({ tokens: [leased.token] }),
      workers.reportTasks({ results: [result(leased)] }),
    ];
    for (const { message } of await Promise.all(calls.map((call) => refusal(call, Code.Unavailable))))
      expect(message).toContain("newer release");
  });

  test("holds up no other result of a worker's batch, and is logged once", async () => {
    const results = Array.from(runs.values(), ({ leased }) => result(leased));
    await refusal(weir.workers.reportTasks({ results }), Code.Unavailable);
    expect(await weir.result(runs.get("plain")!.run)).toEqual({ a: 1 });
    expect(service.process.log.filter(({ level }) => Number(level) >= 40)).toMatchObject([
      { msg: "some runs need a newer release; upgrade this replica" },
    ]);
  });

  test("is told apart from one whose event has lost its type", async () => {
    const run = await weir.dispatch(workflow([signal("go")]));
    await service.stop();
    await append(openDatabase(service.env.WEIR_MONGODB_DATABASE), run, [0, 0, 1, true, [{}]]);
    await refusal(new Driver(await service.start(), "gRPC", weir.namespace).get(run), Code.DataLoss);
  });
});

test("a replica that sees a newer format turns unready, ends its calls and leaves the database alone", async () => {
  const service = await startService();
  const db = openDatabase(service.env.WEIR_MONGODB_DATABASE);
  const weir = new Driver(service);
  const run = await weir.dispatch(workflow([signal("go")]));
  const watch = weir.workflows.watchRun(byId(run))[Symbol.asyncIterator]();
  await watch.next();
  const poll = weir.poll("a", { wait: PATIENCE });

  await db.collection<Stored>("meta").updateOne({ _id: "format" }, { $set: { version: FORMAT_VERSION + 1 } });
  await refusal(watch.next(), Code.Unavailable);
  expect(await poll).toEqual([]);
  expect((await fetch(`${service.httpUrl}/readyz`)).status).toBe(503);
  expect((await refusal(weir.signal(run, "go"), Code.Unavailable)).message).toContain("newer release");

  // Another database shows how long a sweep takes to claim what is due.
  const control = openDatabase((await startService()).env.WEIR_MONGODB_DATABASE);
  const reminding = { _id: commitId({ runId: "f".repeat(40), position: 1 }), body: "[0,0,0,false,[]]" };
  const due = Date.now();
  await db.collection<Stored>("commits").insertOne({ ...reminding, due });
  await control.collection<Stored>("commits").insertOne({ ...reminding, due: due + 1000 });
  await eventually(async () =>
    expect(await control.collection("commits").countDocuments({ due: due + 1000 })).toBe(0),
  );
  expect(await db.collection("commits").countDocuments({ due })).toBe(1);
  expect(loggedErrors(service)).toMatchObject([{ format: FORMAT_VERSION + 1 }]);
  expect(await service.stop()).toBe(0);
});
