import * as os from "node:os";
import { Code } from "@connectrpc/connect";
import { expect } from "@jest/globals";
import { GateKind } from "@weir/sdk/proto";
import { MongoClient, type Timestamp } from "mongodb";
import { startMongod } from "../service/src/mongod/index.js";
import { eventually, refusal } from "./support/driver.js";
import { afterFile, mongodBinary, Service, stubs, temporaryFolder, testWithMongod } from "./support/index.js";

/** A replica set of its own, whose oplog holds one megabyte. */
async function startForgetfulMongodb() {
  // The oplog is cut only up to the last checkpoint, and by default a minute passes between those.
  const args = ["--replSet", "forgetful", "--oplogSize", "1", "--syncdelay", "1"];
  const mongod = await startMongod(mongodBinary, temporaryFolder(), [
    ...args,
    "--setParameter=shutdownTimeoutMillisForSignaledShutdown=0",
  ]);
  afterFile(() => mongod.stop());
  const uri = `mongodb://${mongod.host}/?directConnection=true`;
  const client = new MongoClient(uri, { runtimeAdapters: { os } });
  afterFile(() => client.close());
  const admin = client.db("admin");
  await admin.command({ replSetInitiate: { _id: "forgetful", members: [{ _id: 0, host: mongod.host }] } });
  await eventually(async () => expect((await admin.command({ hello: 1 })).isWritablePrimary).toBe(true));

  /** Writes until the oplog has lost all that it holds now. */
  async function forget() {
    const oplog = client.db("local").collection<{ ts: Timestamp }>("oplog.rs");
    const end = async ($natural: 1 | -1) => (await oplog.findOne({}, { sort: { $natural } }))!.ts;
    const newest = await end(-1);
    await eventually(async () => {
      await client
        .db("filler")
        .collection("filler")
        .insertOne({ text: "x".repeat(300_000) });
      expect((await end(1)).greaterThan(newest)).toBe(true);
    });
  }
  return { uri, forget };
}

testWithMongod(
  "a cursor from before the oplog's start is out of range, and a watch without it works",
  async () => {
    const { uri, forget } = await startForgetfulMongodb();
    const service = await new Service("serve", { WEIR_MONGODB_URI: uri }).start();
    const { monitor, workflows } = stubs(service, "gRPC", "default");
    const definition = {
      name: "a",
      steps: [{ kind: { case: "gate", value: { kind: GateKind.APPROVAL } } } as const],
    };
    const dispatch = () => workflows.dispatch({ target: { case: "definition", value: definition } });

    /** Watches, starts a run meanwhile, and returns the cursor that came with it. */
    async function watchOneRun(cursor?: string) {
      const watching = new AbortController();
      let id: string | undefined;
      try {
        for await (const update of monitor.watchRuns({ cursor }, { signal: watching.signal })) {
          id ??= (await dispatch()).run!.id;
          if (update.runs.some((run) => run.id === id)) return update.cursor;
        }
      } finally {
        watching.abort();
      }
      throw new Error("the stream ended");
    }

    const cursor = await watchOneRun();
    await watchOneRun(cursor);
    await forget();
    expect((await refusal(watchOneRun(cursor), Code.OutOfRange)).message).toContain(
      "cursor: is older than the changes that the database keeps; list the runs, then watch without it",
    );
    expect(await watchOneRun()).not.toBe(cursor);
  },
);
