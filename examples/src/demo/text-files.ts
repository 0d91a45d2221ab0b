import { isUtf8 } from "node:buffer";
import { readdir, readFile, stat } from "node:fs/promises";
import { join } from "node:path";

const MAX_FILES = 500;
const MAX_FILE_BYTES = 5 * 1024 * 1024;

export interface Listing {
  /** Relative to the folder. */
  files: string[];
  skipped: { file: string; reason: string }[];
}

/** Finds the UTF-8 text files under a folder, leaving out hidden entries and node_modules. */
export async function findTextFiles(folder: string): Promise<Listing> {
  const found = await stat(folder).catch((cause: NodeJS.ErrnoException) => {
    throw cause.code === "ENOENT" ? new Error(`there is no folder ${folder}`, { cause }) : cause;
  });
  if (!found.isDirectory()) throw new Error(`${folder} is not a folder`);
  const listing: Listing = { files: [], skipped: [] };
  await walk(folder, "", listing);
  if (listing.files.length === 0) {
    const skipped = listing.skipped.slice(0, 5).map(({ file, reason }) => `; skipped ${file}: ${reason}`);
    throw new Error(`${folder} holds no text files${skipped.join("")}`);
  }
  return listing;
}

async function walk(folder: string, below: string, listing: Listing): Promise<void> {
  const entries = await readdir(join(folder, below), { withFileTypes: true });
  for (const entry of entries.sort((a, b) => a.name.localeCompare(b.name))) {
    if (entry.name.startsWith(".") || entry.name === "node_modules") continue;
    const file = join(below, entry.name);
    if (listing.files.length === MAX_FILES) {
      listing.skipped.push({ file, reason: `the demo stops at ${MAX_FILES} files` });
      continue;
    }
    const outcome = entry.isDirectory() ? walk(folder, file, listing) : checkText(join(folder, file));
    try {
      await outcome;
      if (!entry.isDirectory()) listing.files.push(file);
    } catch (error) {
      listing.skipped.push({ file, reason: (error as Error).message });
    }
  }
}

async function checkText(path: string): Promise<void> {
  const found = await stat(path);
  // Reading a pipe or a device might never end.
  if (!found.isFile()) throw new Error("not a regular file");
  if (found.size > MAX_FILE_BYTES) throw new Error("larger than 5 MiB");
  const bytes = await readFile(path);
  if (bytes.includes(0) || !isUtf8(bytes)) throw new Error("not UTF-8 text");
}
