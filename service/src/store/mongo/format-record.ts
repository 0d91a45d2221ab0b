import { FORMAT_VERSION } from "../format.js";
import type { Database } from "./database.js";

/** The document in `meta` that says how the database is laid out. */
export interface FormatRecord {
  readonly version: number;
  /** The upgrade to this version has begun, and whoever opens the database must finish it before all else. */
  readonly upgrading?: true;
}

/** Undefined if Weir has never opened the database. */
export async function readFormat(database: Database): Promise<FormatRecord | undefined> {
  return (await database.find<FormatRecord>("meta", { _id: "format" }))[0];
}

/** Gives a new database the current format, and leaves any other as it is. */
export function recordFormat(database: Database): Promise<void> {
  return database.insertMissing("meta", [{ _id: "format", version: FORMAT_VERSION }]);
}
