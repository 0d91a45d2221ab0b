import { setTimeout as sleep } from "node:timers/promises";
import { ObjectId } from "mongodb";
import type { Database } from "../database.js";
import { asStoreError, hasCode } from "../errors.js";

/**
 * The journal goes first. A replica of 0.1 that found a reminder and not its run would clear it, and nothing would
 * then lead a sweep to that run.
 */
export const RENAMES = [
  { from: "journal", to: "commits" },
  { from: "runs", to: "headers" },
] as const;

const RETRY_MS = 100;
/** Another process is taking the same step, or the balancer or an index build is at work on the collection. */
const BUSY = ["ConflictingOperationInProgress", "LockBusy", "BackgroundOperationInProgressForNamespace"];

/**
 * A view takes no writes. This one fails every read too, since `meta` is never empty and a text is no document. An empty
 * answer would have a replica of 0.1 tell callers that their runs do not exist, and workers that their results are stale.
 */
const FAILING_VIEW = {
  viewOn: "meta",
  pipeline: [
    { $replaceWith: { $concat: ["This database is in format 2: stop Weir 0.1. ", { $type: "$_id" }] } },
  ],
};

/** "collection" or "view", by name. */
export async function collectionTypes({ db }: Database): Promise<Map<string, string | undefined>> {
  const listed = await db.listCollections({}, { nameOnly: true }).toArray().catch(asStoreError);
  return new Map(listed.map(({ name, type }) => [name, type]));
}

/** How the collections begin that hold what was written under an old name after its rename. */
export function latePrefix(from: string): string {
  return `${from}_late_`;
}

/**
 * MongoDB cannot rename a collection and create a view in one step, and an insert between the two creates a new
 * collection under the old name. That one is moved aside, to be merged.
 */
async function retire(database: Database, from: string, to: string): Promise<void> {
  const full = (name: string): string => `${database.db.databaseName}.${name}`;
  for (let types = await collectionTypes(database); types.get(from) !== "view";) {
    const target = types.has(to) ? latePrefix(from) + new ObjectId().toHexString() : to;
    try {
      if (types.has(from)) await database.alter({ renameCollection: full(from), to: full(target) }, "admin");
      await database.alter({ create: from, ...FAILING_VIEW });
      return;
    } catch (error) {
      await sleep(RETRY_MS);
      const before = types;
      types = await collectionTypes(database);
      const overtaken = [from, to].some((name) => types.get(name) !== before.get(name));
      if (!overtaken && !hasCode(error, "NamespaceExists", "NamespaceNotFound", ...BUSY)) throw error;
    }
  }
}

/** Gives the collections of runs their new names, and leaves nothing under the old ones that Weir 0.1 could use. */
export async function retireOldNames(database: Database): Promise<void> {
  for (const { from, to } of RENAMES) await retire(database, from, to);
}
