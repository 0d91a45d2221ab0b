import type { Document } from "mongodb";
import type { Database } from "../database.js";
import { readFormat } from "../format-record.js";
import type { CollectionName } from "../schema.js";

const PAGE = 500;

export async function isUpgrading(database: Database): Promise<boolean> {
  return (await readFormat(database))?.upgrading === true;
}

/**
 * The matching documents in the order of their ids. It ends early once another process has finished the upgrade, so
 * nothing in a page was written by a replica of this release.
 */
export async function* pagesOf<T extends { _id: string }>(
  database: Database,
  name: CollectionName,
  filter: Document,
  { fields, limit = PAGE }: { fields?: readonly string[]; limit?: number } = {},
): AsyncGenerator<T[]> {
  const projection = fields && Object.fromEntries(fields.map((field) => [field, 1]));
  for (let after: string | undefined = ""; after !== undefined;) {
    const onwards: Document = { $and: [filter, { _id: { $gt: after } }] };
    const page = await database.find<T>(name, onwards, { projection, sort: { _id: 1 }, hint: "_id_", limit });
    if (page.length === 0 || !(await isUpgrading(database))) return;
    yield page;
    after = page[limit - 1]?._id;
  }
}

/** For pages of documents that may each take megabytes. */
export const FEW = { limit: 16 };
