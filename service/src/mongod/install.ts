import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { mkdtemp, readdir, rename, rm } from "node:fs/promises";
import { homedir } from "node:os";
import { join } from "node:path";
import which from "which";
import { lockFolder } from "./folder-lock.js";
import { downloadSettings } from "./system.js";

// 8.x does not start on some recent Linux kernels, and conda-forge has it only as debug builds.
const SERIES = "7.0";
const DOWNLOAD_VERSION = "7.0.24";
const OTHER_INSTALL_WAIT_MS = 30 * 60_000;
const PARTIAL = "partial-";

/** Where mongod is within an installation. */
export const MONGOD_PATH = join("bin", process.platform === "win32" ? "mongod.exe" : "mongod");

/** Where Weir keeps a mongod of its own, whether or not it has fetched one. */
export function cachePaths(env: NodeJS.ProcessEnv): Record<"cache" | "installation" | "binary", string> {
  const cache = join(env.XDG_CACHE_HOME || join(homedir(), ".cache"), "weir");
  const installation = join(cache, `mongodb-${SERIES}`);
  return { cache, installation, binary: join(installation, MONGOD_PATH) };
}

/** Fetches a mongod into the user's cache, and returns its path. */
export async function installMongod(env: NodeJS.ProcessEnv): Promise<string> {
  const { cache, installation, binary } = cachePaths(env);
  const settings = await downloadSettings();
  process.stderr.write(`Getting MongoDB ${SERIES}, once, into ${installation}\n`);
  const unlock = await lockFolder(cache, OTHER_INSTALL_WAIT_MS);
  try {
    if (existsSync(binary)) return binary;
    const leftovers = (await readdir(cache)).filter((name) => name.startsWith(PARTIAL));
    for (const path of [installation, ...leftovers.map((name) => join(cache, name))]) {
      await rm(path, { recursive: true, force: true, maxRetries: 3 });
    }
    // Each attempt has its own folder, since the installer of an interrupted one may still be writing.
    const attempt = await mkdtemp(join(cache, PARTIAL));
    await fetchInto(join(attempt, "mongodb"), { ...settings, ...env });
    await rename(join(attempt, "mongodb"), installation);
    await rm(attempt, { recursive: true });
    return binary;
  } finally {
    await unlock();
  }
}

async function fetchInto(prefix: string, env: NodeJS.ProcessEnv): Promise<void> {
  const micromamba = await which("micromamba", { path: env.PATH, nothrow: true });
  const args = micromamba
    ? ["create", "--yes", "--prefix", prefix, "--override-channels", "-c", "conda-forge", `mongodb=${SERIES}`]
    : [join(__dirname, "download.js"), DOWNLOAD_VERSION, join(prefix, MONGOD_PATH)];
  // Both print their progress on stdout, which belongs to the log.
  const installer = spawn(micromamba ?? process.execPath, args, { env, stdio: ["ignore", 2, 2] });
  await once(installer, "exit");
  if (installer.exitCode === 0) return;
  throw new Error(
    `Could not get MongoDB from ${micromamba ? "conda-forge" : "MongoDB's downloads"} (see above). ` +
      `Install MongoDB ${SERIES} or later, or set WEIR_MONGODB_URI to a replica set.`,
  );
}
