import { mkdtempSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";

const chores: (() => unknown)[] = [];

/** Does this once the test file has finished, latest first, even if its tests failed. */
export function afterFile(chore: () => unknown) {
  chores.push(chore);
}

export async function cleanUp() {
  const errors: unknown[] = [];
  for (const chore of chores.splice(0).reverse()) {
    try {
      await chore();
    } catch (error) {
      errors.push(error);
    }
  }
  if (errors.length > 0) throw errors[0];
}

export function temporaryFolder() {
  const folder = mkdtempSync(join(tmpdir(), "weir-test-"));
  afterFile(() => rm(folder, { recursive: true, force: true }));
  return folder;
}
