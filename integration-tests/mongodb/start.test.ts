import { execFile } from "node:child_process";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { expect, test } from "@jest/globals";
import { openDatabase } from "../robustness/helpers.js";
import {
  mongodBinary,
  ROOT,
  Service,
  sharded,
  temporaryFolder,
  testWithMongod,
  WeirProcess,
} from "../support/index.js";
import { startOwnMongodb } from "../support/own-mongodb.js";

testWithMongod(
  "an index build outlasts the socket's timeout, is logged, and does not wait for a member that is down",
  async () => {
    const { members, admin, newDatabase } = await startOwnMongodb(3);
    const { db, uri } = await newDatabase();
    const env = { WEIR_MONGODB_URI: `${uri}&socketTimeoutMS=3000&wtimeoutMS=1000` };
    await (await new Service("serve", env).start()).stop();
    // MongoDB makes the index of an empty collection at once, without a build.
    await db.collection("headers").insertOne({});
    await db.collection("headers").dropIndex("list");
    await members[2]!.stop();

    const hang = (mode: string) => admin({ configureFailPoint: "hangAfterStartingIndexBuild", mode });
    await hang("alwaysOn");
    const weir = new WeirProcess(["serve"], env);
    await weir.logged("building indexes");
    await sleep(3000);
    await hang("off");
    await weir.logged("listening");
    expect(await db.collection("headers").indexExists("list")).toBe(true);
  },
);

/** mongod keeps its connections to four fifths of its limit on open files, which is how that limit shows. */
const ROOM = 4096;

(sharded ? test.skip : test)("the tests' MongoDB may open far more than Docker's 1,024 files", async () => {
  const { connections } = await openDatabase("admin").command({ serverStatus: 1 });
  expect(connections.available).toBeGreaterThan(ROOM);
});

testWithMongod("the mongod that Weir starts is not held to a soft limit of 1,024 open files", async () => {
  const script = `
    const { startLocalMongodb } = require("./service/dist/mongod/index.js");
    startLocalMongodb(...process.argv.slice(1)).then(async ({ uri, stop }) => {
      const client = new (require("mongodb").MongoClient)(uri);
      console.log((await client.db().command({ serverStatus: 1 })).connections.available);
      await client.close().finally(stop);
    });`;
  const args = [process.execPath, "--eval", script, mongodBinary, join(temporaryFolder(), "data")];
  const { stdout } = await promisify(execFile)("bash", ["-c", 'ulimit -Sn 1024 && exec "$@"', "-", ...args], {
    cwd: ROOT,
  });
  expect(Number(stdout)).toBeGreaterThan(ROOM);
});
