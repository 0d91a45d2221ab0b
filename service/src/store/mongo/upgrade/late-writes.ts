import type { Logger } from "pino";
import { addressOf, RUN_ID_LENGTH } from "../../../engine/support/ids.js";
import type { Database } from "../database.js";
import type { CommitDocument } from "../documents.js";
import type { CollectionName } from "../schema.js";
import { collectionTypes, latePrefix, RENAMES } from "./old-names.js";
import { FEW, pagesOf } from "./pages.js";

/** A header holds its run's first commit, so both kinds of document say who wrote them. */
type Written = Pick<CommitDocument, "_id" | "writer" | "serial">;

/** Whether the document is in place, or else another has its id. */
async function place(database: Database, name: CollectionName, document: Written): Promise<boolean> {
  await database.insertMissing(name, [document]);
  const [stored] = await database.find<Written>(name, { _id: document._id });
  return stored?.writer === document.writer && stored?.serial === document.serial;
}

/** The header and the snapshot of a run whose late commits were left out may reflect them. */
async function rewind(database: Database, runId: string): Promise<void> {
  await database.delete("snapshots", [{ _id: runId }]);
  const u = { $set: { position: 0, due: await database.clockMs() } };
  await database.update("headers", [{ q: { _id: addressOf(runId), id: runId }, u }]);
}

/**
 * Keeps what a replica of 0.1 wrote between a rename and the view that follows it, as it may have acknowledged that.
 * The unique index did not guard these writes, so one can meet another under the same id. The earlier one stands.
 */
export async function mergeLateWrites(database: Database, log: Logger): Promise<void> {
  const names = [...(await collectionTypes(database)).keys()].sort();
  for (const { from, to } of RENAMES) {
    const late = names.filter((name) => name.startsWith(latePrefix(from))) as CollectionName[];
    const forked = new Set<string>();
    for (const name of late) {
      for await (const page of pagesOf<Written>(database, name, {}, FEW)) {
        for (const document of page) {
          const run = document._id.slice(0, RUN_ID_LENGTH);
          if (forked.has(run) || (await place(database, to, document))) continue;
          forked.add(run);
          log.error(
            { run },
            "a replica of Weir 0.1 wrote to this run during the upgrade, and that write is lost",
          );
          if (to === "commits") await rewind(database, run);
        }
      }
    }
    // The earliest goes last, since it is what shows a process that takes over where a run forked.
    for (const name of late.toReversed()) await database.alter({ drop: name });
  }
}
