import { execFile } from "node:child_process";
import { chownSync } from "node:fs";
import { promisify } from "node:util";
import { IS_ROOT, toolBinary } from "../paths.js";
import type { Stage } from "../stage.js";
import type { Server } from "./server.js";

const NOBODY = 65534;
const DATABASE_URL = "postgresql://bench@127.0.0.1:5432/postgres";
const SETTINGS = ["listen_addresses=127.0.0.1", "unix_socket_directories=", "shared_buffers=1GB"];

export async function startPostgres(stage: Stage): Promise<Server> {
  // PostgreSQL does not run as root.
  const user = IS_ROOT ? { uid: NOBODY, gid: NOBODY } : {};
  if (IS_ROOT) chownSync(stage.folder, NOBODY, NOBODY);
  const run = (name: string, ...args: string[]): Promise<{ stdout: string }> =>
    promisify(execFile)(toolBinary("postgres", name), args, { ...user, cwd: stage.folder, env: {} });

  await run("initdb", "-D", "data", "--username=bench", "--auth=trust", "--encoding=UTF8", "--no-sync");
  const postgres = stage.spawn(
    "database",
    [toolBinary("postgres"), "-D", "data", ...SETTINGS.flatMap((setting) => ["-c", setting])],
    { ...user, killSignal: "SIGQUIT" },
  );
  async function storedBytes(): Promise<number> {
    return Number((await run("psql", DATABASE_URL, "-Atc", "select pg_database_size('postgres')")).stdout);
  }
  await postgres.until(storedBytes);
  return { env: { DATABASE_URL }, storedBytes };
}
