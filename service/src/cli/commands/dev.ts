import { resolve } from "node:path";
import type { Command } from "commander";
import { addSettings, parseSettings, type Settings } from "../settings.js";

export function addDev(program: Command): void {
  addSettings(program.command("dev"))
    .description("run the service, and a local MongoDB unless a URI is given")
    .action((given: Record<string, string>) => dev(parseSettings(given)));
}

async function dev(settings: Settings): Promise<void> {
  const { createLog, runService, untilSignal } = await import("../service/index.js");
  const log = createLog(settings.logLevel, process.stdout.isTTY);
  if (settings.mongodbUri) return runService(settings.mongodbUri, settings, log, untilSignal);

  const { findMongod, startLocalMongodb } = await import("../../mongod/index.js");
  const binary = await findMongod(settings.mongod);
  const dataDir = resolve(settings.dataDir);
  // From here on a signal waits for the start to finish, so that mongod has stopped by the time we exit.
  const signalled = untilSignal();
  const mongodb = await startLocalMongodb(binary, dataDir);
  const { pid, exited, logPath } = mongodb.mongod;
  log.info({ uri: mongodb.uri, dataDir, mongodPid: pid }, "mongod started");
  try {
    const died = exited.then(() =>
      Promise.reject(new Error(`mongod stopped unexpectedly; its log is ${logPath}`)),
    );
    await Promise.race([runService(mongodb.uri, settings, log, () => signalled), died]);
  } finally {
    await mongodb.stop();
  }
}
