import { join } from "node:path";

export const FIXTURES = join(__dirname, "fixtures");
export const NAMESPACE = "stored";
/** Enough commits for the run to get a snapshot. */
export const ITEM_COUNT = 40;
