// The upgrade from format 1, which Weir 0.1 wrote, to format 2. Any number of processes may carry it out at once, and
// any of them may stop anywhere: each step looks at what is stored, and does what is left.
import type { Logger } from "pino";
import type { Database } from "../database.js";
import { readFormat } from "../format-record.js";
import { withProgress } from "../progress.js";
import { backfill } from "./backfill.js";
import { isOldReplicaAlive, removeCanaries } from "./canary.js";
import { mergeLateWrites } from "./late-writes.js";
import { collectionTypes, RENAMES, retireOldNames } from "./old-names.js";

async function checkUpgradable(database: Database): Promise<void> {
  const name = database.db.databaseName;
  const types = await collectionTypes(database);
  const taken = RENAMES.find(({ to }) => types.has(to));
  if (taken) {
    throw new Error(
      `the database "${name}" is in format 1, and yet has a collection "${taken.to}", a name that format 2 needs. ` +
        "If you have restored a backup over an upgraded database, restore it into an empty one.",
    );
  }
  if (await isOldReplicaAlive(database)) {
    throw new Error(
      `a replica of Weir 0.1 is running on the database "${name}", which this release must upgrade to format 2. ` +
        "Stop all the 0.1 replicas first, then start this one again. Nothing was changed.",
    );
  }
}

/** From here on, Weir 0.1 refuses to start on the database. */
export async function beginUpgrade(database: Database, log: Logger): Promise<void> {
  log.info("the database is in format 1; checking that no replica of Weir 0.1 is running");
  try {
    await checkUpgradable(database);
  } catch (error) {
    // The checks go wrong in several ways if another process has begun meanwhile. It has made them itself.
    if ((await readFormat(database))?.version === 1) throw error;
  }
  await database.update("meta", [
    { q: { _id: "format", version: 1 }, u: { $set: { version: 2, upgrading: true } } },
  ]);
}

export async function finishUpgrade(database: Database, log: Logger): Promise<void> {
  const steps = async (): Promise<void> => {
    await retireOldNames(database);
    await mergeLateWrites(database, log);
    await removeCanaries(database);
    await backfill(database);
    await database.update("meta", [{ q: { _id: "format", version: 2 }, u: { $unset: { upgrading: 1 } } }]);
  };
  await withProgress(log, "upgrading the database to format 2", steps());
  log.info("upgraded the database to format 2");
}
