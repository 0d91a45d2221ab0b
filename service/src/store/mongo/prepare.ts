import type { Logger } from "pino";
import { FORMAT_VERSION } from "../format.js";
import type { Database } from "./database.js";
import { readFormat, recordFormat } from "./format-record.js";
import { createNoticeLog } from "./notice-log.js";
import { withProgress } from "./progress.js";
import { COLLECTIONS } from "./schema.js";
import { SEARCH_STOPS } from "./search-stops.js";
import { beginUpgrade, finishUpgrade } from "./upgrade/upgrade.js";

const WIRE_VERSION_OF_7_0 = 21;

const STANDALONE =
  "MongoDB is a standalone server, but Weir needs a replica set or a sharded cluster. One member is enough: " +
  "restart mongod with --replSet rs0, then run rs.initiate() once in mongosh. Its data is kept.";

async function checkServer(database: Database): Promise<void> {
  const hello = await database.command({ hello: 1 });
  if (hello.setName === undefined && !database.sharded) {
    throw new Error(
      hello.isreplicaset
        ? "MongoDB's replica set is not initiated: run rs.initiate() in mongosh"
        : STANDALONE,
    );
  }
  if (hello.maxWireVersion < WIRE_VERSION_OF_7_0) throw new Error("Weir needs MongoDB 7.0 or later");
}

async function openFormat(database: Database, log: Logger): Promise<void> {
  await recordFormat(database);
  if ((await readFormat(database))?.version === 1) await beginUpgrade(database, log);
  const format = await readFormat(database);
  if (format?.version !== FORMAT_VERSION) {
    throw new Error(
      `the database "${database.db.databaseName}" is in format ${String(format?.version)}, but this release of ` +
        `Weir reads format ${String(FORMAT_VERSION)}: upgrade Weir`,
    );
  }
  if (format.upgrading) await finishUpgrade(database, log);
}

function createIndexes(database: Database): Promise<unknown> {
  return Promise.all(
    Object.entries(COLLECTIONS).map(([name, { indexes }]) =>
      database.alter({
        createIndexes: name,
        indexes: [{ name: "_id_", key: { _id: 1 } }, ...indexes],
        // By default a build waits for every voting member, and so for ever if one is down.
        commitQuorum: "majority",
      }),
    ),
  );
}

/** Checks the server, upgrades an older stored format, and creates whatever indexes are missing. */
export async function prepare(database: Database, log: Logger): Promise<void> {
  await checkServer(database);
  await openFormat(database, log);
  await createNoticeLog(database);
  await withProgress(log, "building indexes", createIndexes(database));
  const stops = await database.find("waits", { _id: { $in: SEARCH_STOPS.map(({ _id }) => _id) } });
  if (stops.length < SEARCH_STOPS.length) await database.insertMissing("waits", SEARCH_STOPS);
}
