import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { findMongod } from "@weir/service/dist/mongod/index.js";
import { type Document, MongoClient } from "mongodb";
import { type Member, type ReplicaSet, startReplicaSet } from "./mongodb/replica-set.js";
import { Restartable } from "./restartable.js";
import { CRASH_EXIT_CODE, ROUGH_QUEUE } from "./rough-work.js";
import { adopt, type Child } from "./teardown.js";
import { until } from "./until.js";

export const DATABASE = "chaos";
const WORKER_COUNT = 3;
const START_WITHIN_MS = 120_000;
/** The default of 10 s would spend most of the time on waiting for elections. */
const ELECTION_TIMEOUT_MS = 4000;

type Replica = Child & { port: number };

/** Everything under test, each part a process of its own. */
export class System {
  readonly replicas: Restartable<Replica>[] = [];
  readonly workers: Restartable[] = [];
  /** The stdout of every process that has been started. */
  readonly replicaLogs: string[] = [];
  readonly workerLogs: string[] = [];
  readonly mongo: MongoClient;

  private constructor(
    private readonly folder: string,
    readonly database: ReplicaSet,
  ) {
    this.mongo = new MongoClient(database.uri, {
      heartbeatFrequencyMS: 500,
      serverSelectionTimeoutMS: START_WITHIN_MS,
    });
  }

  static async start(folder: string, replicaCount: number): Promise<System> {
    const binary = await findMongod(process.env.WEIR_MONGOD);
    const args = ["--setParameter", "enableTestCommands=1"];
    const system = new System(
      folder,
      await startReplicaSet({ binary, folder, name: "mongod", size: 3, args }),
    );
    const config = (await system.admin({ replSetGetConfig: 1 })).config as Document;
    config.settings.electionTimeoutMillis = ELECTION_TIMEOUT_MS;
    await system.admin({ replSetReconfig: { ...config, version: config.version + 1 } });

    for (let index = 0; index < replicaCount; index++) {
      system.replicas.push(
        new Restartable(`replica-${index}`, (previous) => system.launchReplica(previous?.port)),
      );
    }
    for (let index = 0; index < WORKER_COUNT; index++) {
      system.workers.push(new Restartable(`worker-${index}`, async () => system.launchWorker()));
    }
    await Promise.all(system.replicas.map((replica) => replica.start()));
    await Promise.all(system.workers.map((worker) => worker.start()));
    system.launchRoughWorker();
    return system;
  }

  get addresses(): string[] {
    return this.replicas.map(({ current }) => `127.0.0.1:${current.port}`);
  }

  get processes(): Pick<Restartable, "name" | "crashes">[] {
    return [...this.database.members, ...this.replicas, ...this.workers];
  }

  admin(command: Document): Promise<Document> {
    return this.mongo.db("admin").command(command);
  }

  direct({ current }: Member): MongoClient {
    return new MongoClient(`mongodb://${current.host}`, { directConnection: true });
  }

  /** Waits until there is a primary, and the other members follow it. */
  async primary(): Promise<Member> {
    const host = await until(async () => {
      const status = await this.admin({ replSetGetStatus: 1 }).catch((): Document => ({ members: [] }));
      const members = status.members as { name: string; stateStr: string }[];
      const secondaries = members.filter(({ stateStr }) => stateStr === "SECONDARY");
      return (
        secondaries.length === members.length - 1 &&
        members.find(({ stateStr }) => stateStr === "PRIMARY")?.name
      );
    }, START_WITHIN_MS);
    const member = this.database.members.find(({ current }) => current.host === host);
    if (!member) throw new Error("MongoDB did not recover");
    return member;
  }

  /** A replica that cannot reach MongoDB at its start exits, and is started again as a supervisor would. */
  private async launchReplica(port = 0): Promise<Replica> {
    const args = [require.resolve("@weir/service/dist/cli/main.js"), "serve"];
    const replica = await until(async () => {
      const log = join(this.folder, `replica-${this.replicaLogs.length}`);
      this.replicaLogs.push(`${log}.out`);
      const child = launch(args, log, {
        WEIR_MONGODB_URI: this.database.uri,
        WEIR_MONGODB_DATABASE: DATABASE,
        WEIR_GRPC_PORT: String(port),
        WEIR_HTTP_PORT: "0",
      });
      let ended = false;
      void child.exited.then(() => (ended = true));
      const listensOn = (): string | undefined =>
        /"grpcPort":(\d+)/.exec(readFileSync(`${log}.out`, "utf8"))?.[1];
      await until(() => ended || listensOn(), START_WITHIN_MS);
      return listensOn() ? { ...child, port: Number(listensOn()) } : undefined;
    }, START_WITHIN_MS);
    if (!replica) throw new Error(`A replica did not start: see ${this.folder}`);
    return replica;
  }

  /** Its handlers kill it, and it is started again as a supervisor would. */
  private launchRoughWorker(): void {
    void this.launchWorker(ROUGH_QUEUE).exited.then((exit) => {
      if ((exit as unknown[])[0] === CRASH_EXIT_CODE) this.launchRoughWorker();
    });
  }

  private launchWorker(queue = "default"): Child {
    const name = `worker-${this.workerLogs.length}`;
    const log = join(this.folder, name);
    this.workerLogs.push(`${log}.out`);
    return launch([join(__dirname, "worker-main.js")], log, {
      WEIR_ADDRESS: this.addresses.join(),
      CHAOS_WORKER: name,
      CHAOS_QUEUE: queue,
    });
  }
}

function launch(args: string[], log: string, env: Record<string, string>): Child {
  const files = [openSync(`${log}.out`, "a"), openSync(`${log}.err`, "a")];
  const child = spawn(process.execPath, args, { env, stdio: ["ignore", ...files] });
  files.forEach((file) => closeSync(file));
  return adopt({ pid: child.pid as number, exited: once(child, "exit") });
}
