import { logVerbosity, setLogVerbosity } from "@grpc/grpc-js";
import type { Logger } from "pino";
import type { JwtOptions } from "../../api/access/jwts.js";
import { openApi } from "../../api/open.js";
import { isLoopback } from "../../api/transport/local-only.js";
import { openPorts } from "../../api/transport/ports.js";
import { speedUpTextEncoding } from "../../api/transport/text-encoding.js";
import { readTls } from "../../api/transport/tls.js";
import { chooseDatabase } from "../database.js";
import type { Settings } from "../settings.js";
import { tuneHeap } from "./heap.js";

const SHUTDOWN_LIMIT_MS = 25_000;

function jwtOptions(settings: Settings): JwtOptions | undefined {
  const { jwksUrl, jwtIssuer: issuer, jwtAudience: audience } = settings;
  if (!jwksUrl || !issuer || !audience) return undefined;
  return {
    jwksUrl,
    issuer,
    audience,
    namespacesClaim: settings.jwtNamespacesClaim,
    rolesClaim: settings.jwtRolesClaim,
  };
}

/** Runs one replica until `untilStop` resolves, and shuts it down in order. */
export async function runService(
  mongodbUri: string,
  settings: Settings,
  log: Logger,
  untilStop: () => Promise<string>,
): Promise<void> {
  tuneHeap();
  speedUpTextEncoding();
  // It would print its own version of a failure to listen.
  if (!process.env.GRPC_VERBOSITY) setLogVerbosity(logVerbosity.NONE);
  const database = chooseDatabase(mongodbUri, settings.mongodbDatabase);
  const tls = readTls(settings);
  if (!tls && !isLoopback(settings.host))
    log.warn("TLS is off, so tokens and state cross the network as plain text");
  const api = await openApi({ ...settings, mongodbUri, database, jwt: jwtOptions(settings), log });
  try {
    const ports = await openPorts(api, settings, tls);
    const stopped = untilStop();
    log.info(
      {
        host: settings.host,
        grpcPort: ports.grpcPort,
        httpPort: ports.httpPort,
        database,
        auth: settings.auth,
        tls: tls !== undefined,
      },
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
