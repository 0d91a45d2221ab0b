import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { BENCH } from "../paths.js";
import type { Stage } from "../stage.js";
import { folderBytes } from "../usage.js";
import type { Server } from "./server.js";

const BINARY = join(
  BENCH,
  `node_modules/@restatedev/restate-server-linux-${process.arch}/bin/restate-server`,
);
const ADMIN_URL = "http://127.0.0.1:9070";
const env = { RESTATE_URL: "http://127.0.0.1:8080", WORKER_PORT: "9080", RESTATE_LOGGING: "WARN" };

const CONFIG = `
bind-ip = "127.0.0.1"
listen-mode = "tcp"
disable-telemetry = true
log-filter = "warn"
default-num-partitions = 4

[worker]
max-command-batch-size = 256

[worker.invoker]
concurrent-invocations-limit = 8192
`;

async function post(url: string, body: unknown): Promise<void> {
  const headers = { "content-type": "application/json" };
  const response = await fetch(url, { method: "POST", headers, body: JSON.stringify(body) });
  const text = await response.text();
  if (!response.ok) throw new Error(`${url} answered ${response.status}: ${text}`);
}

export async function startRestate(stage: Stage): Promise<Server> {
  writeFileSync(join(stage.folder, "restate.toml"), CONFIG);
  const server = stage.spawn("server", [BINARY, "--config-file", "restate.toml"]);
  return {
    env,
    async onWorker() {
      const uri = `http://127.0.0.1:${env.WORKER_PORT}`;
      await server.until(() => post(`${ADMIN_URL}/deployments`, { uri }));
      let attempt = 0;
      await server.until(() => post(`${env.RESTATE_URL}/steps/first-${attempt++}/run`, { size: 1, n: 0 }));
    },
    storedBytes: async () => folderBytes(stage.folder),
  };
}
