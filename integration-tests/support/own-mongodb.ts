import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import * as os from "node:os";
import { join } from "node:path";
import { expect } from "@jest/globals";
import { type Document, MongoClient } from "mongodb";
import { startMongod } from "../../service/src/mongod/index.js";
import { afterFile, temporaryFolder } from "./clean-up.js";
import { eventually } from "./driver.js";
import { mongodBinary } from "./service.js";

export const PASSWORD = "hunter2";

function clientOf(uri: string) {
  const client = new MongoClient(uri, { runtimeAdapters: { os } });
  afterFile(() => client.close());
  return client;
}

/**
 * A replica set with access control and fail points, for tests that would disturb the shared one. Its first member is
 * always the primary.
 */
export async function startOwnMongodb(size = 1) {
  const keyFile = join(temporaryFolder(), "key");
  writeFileSync(keyFile, randomBytes(24).toString("hex"), { mode: 0o600 });
  const args = [
    ...["--replSet", "own", "--keyFile", keyFile, "--oplogSize", "128"],
    "--setParameter=enableTestCommands=1",
    "--setParameter=shutdownTimeoutMillisForSignaledShutdown=0",
  ];
  const members = await Promise.all(
    Array.from({ length: size }, async () => {
      const member = await startMongod(mongodBinary, temporaryFolder(), args);
      afterFile(() => member.stop());
      return member;
    }),
  );
  const uriOf = (login: string, path = "") =>
    `mongodb://${login}${members[0]!.host}/${path}?directConnection=true`;
  const first = clientOf(uriOf("")).db("admin");
  await first.command({
    replSetInitiate: {
      _id: "own",
      members: members.map(({ host }, _id) => ({ _id, host, priority: _id === 0 ? 1 : 0 })),
      settings: { electionTimeoutMillis: 3000, heartbeatIntervalMillis: 200 },
    },
  });
  await eventually(async () => expect((await first.command({ hello: 1 })).isWritablePrimary).toBe(true));
  await first.command({ createUser: "root", pwd: PASSWORD, roles: ["root"] });
  const root = clientOf(uriOf(`root:${PASSWORD}@`));
  const admin = (command: Document) => root.db("admin").command(command);

  /** A new database, and the URI of a user who has only the role readWrite on it. */
  async function newDatabase() {
    const db = root.db(`weir_${randomBytes(4).toString("hex")}`);
    await db.command({ createUser: "weir", pwd: PASSWORD, roles: ["readWrite"] });
    return { db, uri: uriOf(`weir:${PASSWORD}@`, db.databaseName) };
  }
  return { members, admin, newDatabase };
}

export type OwnMongodb = Awaited<ReturnType<typeof startOwnMongodb>>;
