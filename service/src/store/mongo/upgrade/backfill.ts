// Brings the documents of format 1 up to what format 2 expects of them. It reads commits as the text that 0.1 wrote, and
// not through the engine, so that it does the same whatever the engine becomes.
import type { Document } from "mongodb";
import { addressOf, RUN_ID_LENGTH } from "../../../engine/support/ids.js";
import type { Database, Update } from "../database.js";
import { type RunDocument, type StoredText, unpackText } from "../documents.js";
import { FEW, isUpgrading, pagesOf } from "./pages.js";

/** Users' text is always inside a string of the body, with its quotes escaped, so it cannot match. */
const FAILED_UNDO = /"type":"undoEnded","succeeded":false/;
const TOMBSTONE = /^\[\d+,\d+,\d+,"deleted"/;
const TREE = 0;

/** What a ledger's key holds: a tree and its root's id, or a shared limit and the value that it is kept for. */
type Scope = [kind: number, name: string, value: string];

/** Damage to one run must not stop the upgrade of all. That run answers DATA_LOSS, as it did before. */
function unlessDamaged<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

async function anyDefinition(database: Database, json: RegExp): Promise<boolean> {
  return (await database.find("definitions", { json }, { projection: { _id: 1 }, limit: 1 })).length > 0;
}

async function updateHeaders(database: Database, updates: readonly Update[]): Promise<void> {
  if (updates.length > 0) await database.update("headers", updates);
}

/** Those of the runs that have a header. */
async function headersOf(database: Database, runIds: readonly string[]): Promise<RunDocument[]> {
  const filter = { _id: { $in: runIds.map(addressOf) }, id: { $in: runIds } };
  return database.find<RunDocument>("headers", filter, { projection: { id: 1, position: 1 } });
}

/** Lets lists find the runs with a compensation that failed. */
async function flagFailedUndos(database: Database): Promise<void> {
  if (!(await anyDefinition(database, /"compensation":/))) return;
  // MongoDB cannot search a body that is compressed.
  const filter = { $or: [{ body: FAILED_UNDO }, { body: { $type: "binData" } }] };
  for (const name of ["headers", "commits"] as const) {
    for await (const page of pagesOf<{ _id: string; id?: string; body: StoredText }>(
      database,
      name,
      filter,
      FEW,
    )) {
      const failed = page.filter(({ body }) => unlessDamaged(() => FAILED_UNDO.test(unpackText(body))));
      const headers = await headersOf(
        database,
        failed.map(({ _id, id }) => id ?? _id.slice(0, RUN_ID_LENGTH)),
      );
      // If another process finishes first, its replica may try a compensation again. That moves the position.
      if (!(await isUpgrading(database))) return;
      await updateHeaders(
        database,
        headers.map(({ _id, position }) => ({ q: { _id, position }, u: { $set: { undoFailed: true } } })),
      );
    }
  }
}

function scopeOf({ body }: RunDocument): Scope | undefined {
  return unlessDamaged(() => {
    const [, , , , [dispatched]] = JSON.parse(unpackText(body)) as [
      0,
      0,
      0,
      0,
      [{ origin: { key: string } }],
    ];
    return JSON.parse(dispatched.origin.key) as Scope;
  });
}

/** The runs that were deleted in the last minutes of 0.1. They may still have a header, and their tombstone has a reminder. */
async function recentlyDeleted(database: Database): Promise<Set<string>> {
  const filter = { due: { $gte: 0 }, body: TOMBSTONE };
  const found = await database.find<{ _id: string }>("commits", filter, { projection: { _id: 1 } });
  return new Set(found.map(({ _id }) => _id.slice(0, RUN_ID_LENGTH)));
}

/** The header goes last, so that a process that takes over finds what is left. */
async function eraseLedgers(database: Database, ledgers: readonly RunDocument[]): Promise<void> {
  if (ledgers.length === 0) return;
  const each = (filterOf: (ledger: RunDocument) => Document): Document[] => ledgers.map(filterOf);
  await database.delete(
    "commits",
    each(({ id }) => ({ _id: { $gt: id, $lt: `${id};` } })),
  );
  await database.delete(
    "snapshots",
    each(({ id }) => ({ _id: id })),
  );
  await database.delete(
    "headers",
    each(({ _id, id }) => ({ _id, id })),
  );
}

/**
 * The ledger of a shared limit gets the label by which a change of the limit finds it, and is looked at once, so that an
 * idle one is deleted. That of a tree goes if a crash left it behind when its root was deleted.
 */
async function tidyLedgers(database: Database, nowMs: number): Promise<void> {
  const deleted = await recentlyDeleted(database);
  for await (const page of pagesOf<RunDocument>(database, "headers", { ns: /\/ledgers$/ })) {
    const trees: { ledger: RunDocument; rootId: string }[] = [];
    const updates: Update[] = [];
    for (const ledger of page) {
      const [kind, name] = scopeOf(ledger) ?? [];
      if (name === undefined) continue;
      const labels = [JSON.stringify(["limit", JSON.stringify([kind, name, ""])])];
      if (kind === TREE) trees.push({ ledger, rootId: name });
      else
        updates.push({
          q: { _id: ledger._id, id: ledger.id },
          u: { $set: { labels }, $min: { due: nowMs } },
        });
    }
    await updateHeaders(database, updates);
    const roots = await headersOf(
      database,
      trees.map(({ rootId }) => rootId),
    );
    const kept = new Set(roots.map(({ id }) => id).filter((id) => !deleted.has(id)));
    await eraseLedgers(
      database,
      trees.filter(({ rootId }) => !kept.has(rootId)).map(({ ledger }) => ledger),
    );
  }
}

/**
 * A run that has been queued since its dispatch has had no write of its header, so nothing yet keeps the runs that its definition
 * names from being deleted. Making it due gets it one.
 */
async function wakeQueuedRuns(database: Database, nowMs: number): Promise<void> {
  if (!(await anyDefinition(database, /"run_ids?":/))) return;
  const queued = { position: 0, lane: { $exists: true } };
  for await (const page of pagesOf(database, "headers", queued, { fields: ["_id"] })) {
    await updateHeaders(
      database,
      page.map(({ _id }) => ({ q: { _id, ...queued }, u: { $min: { due: nowMs } } })),
    );
  }
}

export async function backfill(database: Database): Promise<void> {
  const nowMs = await database.clockMs();
  await flagFailedUndos(database);
  await tidyLedgers(database, nowMs);
  await wakeQueuedRuns(database, nowMs);
}
