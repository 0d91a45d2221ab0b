import { setLogVerbosity, logVerbosity } from "@grpc/grpc-js";
import type { Logger } from "pino";
import { openApi } from "../../api/open.js";
import { openPorts } from "../../api/transport/ports.js";
import { chooseDatabase } from "../database.js";
import type { Settings } from "../settings.js";

const SHUTDOWN_LIMIT_MS = 25_000;

/** Runs one replica until `untilStop` resolves, and shuts it down in order. */
export async function runService(
  mongodbUri: string,
  settings: Settings,
  log: Logger,
  untilStop: () => Promise<string>,
): Promise<void> {
  // It would print its own version of a failure to listen.
  if (!process.env.GRPC_VERBOSITY) setLogVerbosity(logVerbosity.NONE);
  const database = chooseDatabase(mongodbUri, settings.mongodbDatabase);
  const api = await openApi({ mongodbUri, database, sweep: settings.sweep, log });
  try {
    const ports = await openPorts(api, settings);
    const stopped = untilStop();
    log.info(
      { host: settings.host, grpcPort: ports.grpcPort, httpPort: ports.httpPort, database },
      "listening",
    );
    log.info({ signal: await stopped }, "stopping");
    setTimeout(() => {
      log.error("gave up waiting for MongoDB; the other replicas, or the next start, will recover the work");
      process.exit(1);
    }, SHUTDOWN_LIMIT_MS).unref();
    api.drain();
    await ports.close();
  } finally {
    await api.close();
  }
}
