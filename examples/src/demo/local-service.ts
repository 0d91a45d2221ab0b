import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const WEIR = join(__dirname, "../../../service/dist/cli/main.js");
const SCRIPT = process.env.npm_lifecycle_event === "support" ? "support" : "demo";
const NO_MONGOD = `If it found no MongoDB, name a replica set: npm run ${SCRIPT} -- --mongodb-uri URI`;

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

/** Drops each collection, which takes no more rights than Weir itself needs. */
async function dropDatabase(uri: string, name: string): Promise<void> {
  const client = new (await import("mongodb")).MongoClient(uri);
  try {
    for (const collection of await client.db(name).collections()) await collection.drop();
  } finally {
    await client.close();
  }
}

/** Runs `weir dev` on free ports, with a MongoDB in a temporary folder, or else a temporary database at this URI. */
export function startLocalService(
  mongodbUri: string | undefined,
  settings: Record<string, string> = {},
): LocalService {
  const database = `weir_demo_${randomUUID().slice(0, 8)}`;
  const dataDir = mkdtempSync(join(tmpdir(), "weir-demo-"));
  // The user's own settings could point the demo at a real database.
  const inherited = Object.entries(process.env).filter(([name]) => !/^WEIR_(?!MONGOD$)/.test(name));
  const child = spawn(process.execPath, [WEIR, "dev"], {
    env: {
      ...Object.fromEntries(inherited),
      WEIR_DATA_DIR: dataDir,
      WEIR_MONGODB_URI: mongodbUri,
      WEIR_MONGODB_DATABASE: database,
      WEIR_GRPC_PORT: "0",
      WEIR_HTTP_PORT: "0",
      ...settings,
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
      .then(() =>
        Promise.reject(new Error(`the service stopped. ${lastLine || (mongodbUri ? "" : NO_MONGOD)}`)),
      ),
    async stop(): Promise<void> {
      child.kill();
      await exited.finally(() => rm(dataDir, { recursive: true, force: true, maxRetries: 5 }));
      // A service that has failed has said why, and mostly it could not reach the database.
      if (mongodbUri && !child.exitCode) await dropDatabase(mongodbUri, database);
    },
  };
}
