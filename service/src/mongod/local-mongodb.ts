import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { LOCK_LAPSE_MS, lockFolder } from "./folder-lock.js";
import { dbPath, StartError, startMongod, type MongoProcess } from "./process.js";
import { formReplicaSet } from "./replica-set.js";

const SET_NAME = "weir";
const ARGS = [
  ["--replSet", SET_NAME],
  // The default is 5% of the free disk.
  ["--oplogSize", "1024"],
  // There is no other member to hand over to.
  ["--setParameter", "shutdownTimeoutMillisForSignaledShutdown=0"],
].flat();
const LEFTOVER_STOP_MS = 60_000;

/** A one-member replica set on loopback. */
export interface LocalMongodb {
  readonly uri: string;
  readonly mongod: MongoProcess;
  stop(): Promise<void>;
}

/** Runs MongoDB on a free port, with the data that the folder holds from earlier starts. */
export async function startLocalMongodb(binary: string, folder: string): Promise<LocalMongodb> {
  // Long enough for the lock of a killed process to lapse; a new lock may be dated up to a second ahead.
  const unlock = await lockFolder(folder, LOCK_LAPSE_MS + 1500);
  let mongod: MongoProcess | undefined;
  async function stop(): Promise<void> {
    await mongod?.stop();
    await unlock();
  }
  try {
    mongod = await startInPlaceOfLeftover(binary, folder);
    return { uri: await formReplicaSet(SET_NAME, [mongod.host]), mongod, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

/** We hold the folder, so a mongod that still has its data open was left behind by a killed process. */
async function startInPlaceOfLeftover(binary: string, folder: string): Promise<MongoProcess> {
  const deadlineMs = Date.now() + LEFTOVER_STOP_MS;
  for (;;) {
    try {
      return await startMongod(binary, folder, ARGS);
    } catch (error) {
      const held = error instanceof StartError && error.log.includes("DBPathInUse");
      if (!held || Date.now() > deadlineMs) throw error;
    }
    // Only that refusal proves that the process id in the file is a live mongod's, and not one used again.
    const pid = Number(await readFile(join(dbPath(folder), "mongod.lock"), "utf8"));
    try {
      if (pid > 0) process.kill(pid, "SIGTERM");
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "ESRCH") throw error;
    }
    await sleep(250);
  }
}
