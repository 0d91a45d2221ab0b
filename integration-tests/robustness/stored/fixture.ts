import { readFileSync } from "node:fs";
import { join } from "node:path";
import { BSON, type Db, type Document } from "mongodb";

export const FIXTURES = join(__dirname, "fixtures");
export const NAMESPACE = "stored";
/** Enough commits for the run to get a snapshot. */
export const ITEM_COUNT = 40;

/** The documents of each collection. */
export function readFixture(file: string): Record<string, Document[]> {
  return BSON.EJSON.parse(readFileSync(join(FIXTURES, file), "utf8"), { relaxed: false });
}

export async function loadFixture(database: Db, file: string) {
  for (const [collection, documents] of Object.entries(readFixture(file))) {
    if (documents.length > 0) await database.collection(collection).insertMany(documents);
  }
}
