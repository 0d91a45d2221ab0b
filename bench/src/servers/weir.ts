import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { findMongod, startLocalMongodb } from "@weir/service/dist/mongod/index.js";
import { MongoClient } from "mongodb";
import { node } from "../child.js";
import { range } from "../load.js";
import { ROOT } from "../paths.js";
import type { Stage } from "../stage.js";
import type { Server, Traffic } from "./server.js";

export interface WeirServer extends Server {
  env: { WEIR_ADDRESS: string; WEIR_HTTP_URL: string };
  traffic(): Promise<Traffic>;
}

const WEIR = join(ROOT, "service/dist/cli/main.js");

function createToken(env: Record<string, string>): string {
  const args = [WEIR, "token", "create", "bench", "--namespaces", "default", "--roles", "dispatch,work"];
  return execFileSync(process.execPath, args, { env, encoding: "utf8", stdio: "pipe" }).trim();
}

/** The MongoDB of `weir dev`, and `weir serve` with no settings but its ports and these. */
export async function startWeir(
  stage: Stage,
  replicas = 1,
  settings: Record<string, string> = {},
): Promise<WeirServer> {
  const binary = await findMongod(process.env.WEIR_MONGOD);
  const { uri, mongod, stop } = await startLocalMongodb(binary, join(stage.folder, "mongodb"));
  let running = true;
  const ended = mongod.exited.then(() => {
    running = false;
    throw new Error("mongod ended.");
  });
  ended.catch(() => undefined);
  const kill = (): Promise<void> => {
    if (running) process.kill(mongod.pid, "SIGKILL");
    return stop();
  };
  stage.add({ role: "database", pid: mongod.pid, ended, kill });

  const env = { WEIR_MONGODB_URI: uri, WEIR_GRPC_PORT: "0", WEIR_HTTP_PORT: "0", ...settings };
  const token = settings.WEIR_AUTH === "on" && { WEIR_TOKEN: createToken(env) };
  const listening = range(replicas).map(async () => {
    const replica = stage.spawn("server", node(WEIR, "serve"), { env });
    return JSON.parse(await replica.line(/"msg":"listening"/)) as { grpcPort: number; httpPort: number };
  });
  const ports = await stage.within(90_000, Promise.all(listening));
  return {
    env: {
      ...token,
      WEIR_ADDRESS: ports.map(({ grpcPort }) => `127.0.0.1:${grpcPort}`).join(),
      WEIR_HTTP_URL: `http://127.0.0.1:${ports[0]?.httpPort}`,
    },
    storedBytes: () => ask(uri, storedBytes),
    traffic: () => ask(uri, traffic),
  };
}

async function ask<T>(uri: string, read: (client: MongoClient) => Promise<T>): Promise<T> {
  const client = new MongoClient(uri);
  try {
    return await read(client);
  } finally {
    await client.close();
  }
}

/** Documents before compression, and indexes. */
async function storedBytes(client: MongoClient): Promise<number> {
  // An index has no size until a checkpoint has written it.
  await client.db("admin").command({ fsync: 1 });
  const stats = await client.db("weir").command({ dbStats: 1, freeStorage: 1 });
  return stats.dataSize + stats.indexSize - stats.indexFreeStorageSize;
}

async function traffic(client: MongoClient): Promise<Traffic> {
  const { metrics, network } = await client.db("admin").command({ serverStatus: 1 });
  const { inserted, updated, deleted } = metrics.document;
  return { writes: inserted + updated + deleted, sentBytes: network.bytesOut };
}
