import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { promisify } from "node:util";
import which from "which";
import { cachePaths, installMongod } from "./install.js";

const OLDEST_MAJOR = 7;

/** Returns the path of a usable mongod: the one named, else the one on the PATH, else Weir's own. */
export async function findMongod(named?: string, env: NodeJS.ProcessEnv = process.env): Promise<string> {
  return (await mongodAtHand(named, env)) ?? checked(await installMongod(env));
}

/** The same, but it fetches nothing. */
export async function mongodAtHand(
  named?: string,
  env: NodeJS.ProcessEnv = process.env,
): Promise<string | undefined> {
  if (named) return checked(named);
  const installed = await which("mongod", { path: env.PATH, nothrow: true });
  if (installed) {
    try {
      return await checked(installed);
    } catch (error) {
      process.stderr.write(`${(error as Error).message} Weir will use a mongod of its own.\n`);
    }
  }
  const { binary } = cachePaths(env);
  return existsSync(binary) ? checked(binary) : undefined;
}

async function checked(binary: string): Promise<string> {
  const { stdout } = await promisify(execFile)(binary, ["--version"]).catch((cause: unknown) => {
    throw new Error(`Cannot run ${binary}: ${(cause as Error).message.trim()}.`, { cause });
  });
  const version = /^db version v(\S+)/m.exec(stdout)?.[1];
  if (!version) throw new Error(`${binary} is not a mongod.`);
  if (parseInt(version) < OLDEST_MAJOR) {
    throw new Error(`${binary} is MongoDB ${version}, and Weir needs ${OLDEST_MAJOR}.0 or later.`);
  }
  return binary;
}
