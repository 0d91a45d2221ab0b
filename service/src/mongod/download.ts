// A program, not a module: `node download.js <version> <path>` puts MongoDB's own build of mongod at the path.
import { copyFile, mkdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import { MongoBinary } from "mongodb-memory-server-core";

async function download(version: string, path: string): Promise<void> {
  // Beside the installation, so that it is removed with the rest of the attempt.
  const downloadDir = join(path, "..", "..", "..", "download");
  const downloaded = await MongoBinary.getPath({ version, downloadDir });
  await mkdir(dirname(path), { recursive: true });
  // The library may answer with a copy that another project keeps, so it cannot be moved.
  await copyFile(downloaded, path);
}

download(...(process.argv.slice(2) as [string, string])).catch((error: unknown) => {
  process.stderr.write(`${String(error)}\n`);
  process.exit(1);
});
