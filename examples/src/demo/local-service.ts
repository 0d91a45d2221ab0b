import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const WEIR = join(__dirname, "../../../service/dist/cli/main.js");

interface Addresses {
  address: string;
  dashboardUrl: string;
}

export interface LocalService {
  listening: Promise<Addresses>;
  /** Rejects when the process has ended. */
  ended: Promise<never>;
  /** Stops the service and its MongoDB, and deletes their data. */
  stop(): Promise<void>;
}

/** Runs `weir dev` on free ports and a temporary folder. */
export function startLocalService(): LocalService {
  const dataDir = mkdtempSync(join(tmpdir(), "weir-demo-"));
  // The user's own settings could point the demo at a real database.
  const inherited = Object.entries(process.env).filter(([name]) => !/^WEIR_(?!MONGOD$)/.test(name));
  const child = spawn(process.execPath, [WEIR, "dev"], {
    env: {
      ...Object.fromEntries(inherited),
      WEIR_DATA_DIR: dataDir,
      WEIR_GRPC_PORT: "0",
      WEIR_HTTP_PORT: "0",
    },
    // Its stderr shows the progress of fetching mongod, and why it could not start.
    stdio: ["ignore", "pipe", "inherit"],
  });
  const exited = once(child, "exit");
  let lastLine = "";
  const listening = new Promise<Addresses>((resolve) => {
    createInterface(child.stdout).on("line", (line) => {
      lastLine = line;
      if (!line.includes('"msg":"listening"')) return;
      const { grpcPort, httpPort } = JSON.parse(line) as { grpcPort: number; httpPort: number };
      resolve({ address: `127.0.0.1:${grpcPort}`, dashboardUrl: `http://127.0.0.1:${httpPort}/` });
    });
  });
  return {
    listening,
    // Ctrl-C reaches the service too, and its end can be heard of before the signal.
    ended: exited
      .then(() => sleep(500))
      .then(() => Promise.reject(new Error(`the service stopped. ${lastLine}`))),
    async stop(): Promise<void> {
      child.kill();
      await exited.finally(() => rm(dataDir, { recursive: true, force: true, maxRetries: 5 }));
    },
  };
}
