import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { ADDRESS_LENGTH, RUN_ID_LENGTH } from "../../../engine/support/ids.js";
import type { Database } from "../database.js";
import { commitId } from "../documents.js";

/** No run has this address. */
const ADDRESS = "0".repeat(ADDRESS_LENGTH);
/** A replica sweeps twice a second. */
const WATCH_MS = 3000;
const LOOK_EVERY_MS = 100;

/**
 * Replicas of 0.1 leave no sign of life, but each sweeps `journal` for reminders that are due. This plants one, on a commit
 * of no run, and sees whether it is claimed. A replica that is frozen, cut off or not sweeping goes unseen.
 */
export async function isOldReplicaAlive(database: Database): Promise<boolean> {
  const runId = ADDRESS + randomBytes((RUN_ID_LENGTH - ADDRESS_LENGTH) / 2).toString("hex");
  const _id = commitId({ runId, position: 1 });
  const due = await database.clockMs();
  await database.insertMissing("journal", [{ _id, due, body: "[0,0,0,false,[]]" }]);
  try {
    for (const untilMs = performance.now() + WATCH_MS; performance.now() < untilMs;) {
      await sleep(LOOK_EVERY_MS);
      const [canary] = await database.find<{ due?: number }>("journal", { _id });
      if (canary?.due !== due) return true;
    }
    return false;
  } finally {
    await database.delete("journal", [{ _id }]);
  }
}

/** Those of a process that died while it watched, or whose canary another process renamed along with the journal. */
export function removeCanaries(database: Database): Promise<void> {
  return database.delete("commits", [{ _id: { $gt: ADDRESS, $lt: `${ADDRESS}g` } }]);
}
