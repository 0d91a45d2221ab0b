import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { toolBinary } from "../paths.js";
import type { Stage } from "../stage.js";
import { folderBytes } from "../usage.js";
import type { Server } from "./server.js";

const TEMPORAL_ADDRESS = "127.0.0.1:7233";
const UNLIMITED = 1_000_000;

const DYNAMIC_CONFIG = {
  "system.enableActivityEagerExecution": true,
  "matching.numTaskqueueReadPartitions": 1,
  "matching.numTaskqueueWritePartitions": 1,
  "history.transferProcessorMaxPollRPS": 1000,
  "frontend.rps": UNLIMITED,
  "frontend.namespaceRPS": UNLIMITED,
  "frontend.namespaceCount": UNLIMITED,
  "history.rps": UNLIMITED,
  "matching.rps": UNLIMITED,
  "frontend.persistenceMaxQPS": UNLIMITED,
  "history.persistenceMaxQPS": UNLIMITED,
  "matching.persistenceMaxQPS": UNLIMITED,
};

export async function startTemporal(stage: Stage): Promise<Server> {
  const binary = toolBinary("temporal");
  const env = { HOME: stage.folder };
  const flags = [
    "--headless",
    "--ip=127.0.0.1",
    "--db-filename=temporal.db",
    "--sqlite-pragma=journal_mode=WAL",
    "--sqlite-pragma=synchronous=FULL",
    ...Object.entries(DYNAMIC_CONFIG).map(([key, value]) => `--dynamic-config-value=${key}=${value}`),
  ];
  const server = stage.spawn("server", [binary, "server", "start-dev", ...flags], { env });
  const check = ["operator", "namespace", "describe", "--namespace=default", `--address=${TEMPORAL_ADDRESS}`];
  await server.until(() => promisify(execFile)(binary, check, { env }));
  return { env: { TEMPORAL_ADDRESS }, storedBytes: async () => folderBytes(stage.folder) };
}
