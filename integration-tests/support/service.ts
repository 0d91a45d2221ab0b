import { randomUUID } from "node:crypto";
import * as os from "node:os";
import { MongoClient } from "mongodb";
import { afterFile } from "./clean-up.js";
import { WeirProcess, type Env } from "./weir-process.js";

export const mongodbUri = process.env.WEIR_TEST_MONGODB_URI as string;
/** Empty if this machine has none. */
export const mongodBinary = process.env.WEIR_TEST_MONGOD as string;
/** Set by `npm run test:sharded`. */
export const sharded = Boolean(process.env.WEIR_TEST_SHARDED);

/** Runs `weir shard`, which must succeed, and returns what it printed. */
export async function shard(database: string) {
  const weir = new WeirProcess(["shard"], { WEIR_MONGODB_URI: mongodbUri, WEIR_MONGODB_DATABASE: database });
  if ((await weir.exited) !== 0) throw new Error(`weir shard failed:\n${weir.output}`);
  return weir.output;
}

/** Names a database that nobody has used, and drops it when the test file ends. */
export function freshDatabase() {
  const name = `weir_test_${randomUUID().slice(0, 13)}`;
  afterFile(async () => {
    // Left to itself the driver uses import(), which jest does not allow.
    const client = new MongoClient(mongodbUri, { runtimeAdapters: { os } });
    await client
      .db(name)
      .dropDatabase()
      .finally(() => client.close());
  });
  return name;
}

/** One replica of the service: a real process, which keeps its ports when it is restarted. */
export class Service {
  process!: WeirProcess;
  grpcPort = 0;
  httpPort = 0;

  constructor(
    private readonly command: "serve" | "dev",
    readonly env: Env,
  ) {}

  get grpcAddress() {
    return `127.0.0.1:${this.grpcPort}`;
  }

  get httpUrl() {
    return `http://127.0.0.1:${this.httpPort}`;
  }

  /** Resolves once it is ready. Call it again after `stop` or `kill`. */
  async start() {
    const ports = { WEIR_GRPC_PORT: String(this.grpcPort), WEIR_HTTP_PORT: String(this.httpPort) };
    this.process = new WeirProcess([this.command], { ...ports, ...this.env });
    const listening = await this.process.logged("listening");
    this.grpcPort = listening.grpcPort as number;
    this.httpPort = listening.httpPort as number;
    return this;
  }

  /** SIGTERM. Resolves with the exit code. */
  stop() {
    return this.process.stop();
  }

  /** `kill -9`. */
  kill() {
    return this.process.stop("SIGKILL");
  }

  async restart() {
    await this.stop();
    return this.start();
  }

  /** Starts another replica on the same database. */
  replica(env: Env = {}) {
    return new Service("serve", { ...this.env, ...env }).start();
  }
}

/** Starts `weir serve` on a fresh database and free ports. It is stopped when the test file ends. */
export async function startService(env: Env = {}) {
  const database = env.WEIR_MONGODB_DATABASE ?? freshDatabase();
  if (sharded && !env.WEIR_MONGODB_URI) await shard(database);
  return new Service("serve", {
    WEIR_MONGODB_URI: mongodbUri,
    ...env,
    WEIR_MONGODB_DATABASE: database,
  }).start();
}
