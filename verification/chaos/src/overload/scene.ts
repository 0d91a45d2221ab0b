import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { RunStatus } from "@weir/sdk/proto";
import { findMongod, startLocalMongodb } from "@weir/service/dist/mongod/index.js";
import { type Collection, MongoClient } from "mongodb";
import { adopt, type Child, runProgram, scratchFolder, send } from "../teardown.js";
import { until } from "../until.js";

export const HEAP_MIB = 512;
const DATABASE = "overload";

interface Launched extends Child {
  readonly lines: string[];
}

function launch(args: string[], env: Record<string, string>): Launched {
  const child = spawn(process.execPath, args, { env, stdio: ["ignore", "pipe", "inherit"] });
  const lines: string[] = [];
  createInterface(child.stdout).on("line", (line) => lines.push(line));
  return adopt({ pid: child.pid as number, exited: once(child, "exit"), lines });
}

/** One replica with a small heap, and its database. */
export class Scene {
  alive = true;

  private constructor(
    readonly address: string,
    private readonly replica: Launched,
    private readonly runs: Collection,
  ) {
    void replica.exited.then(() => (this.alive = false));
  }

  /** Runs a program's main function on a scene of its own. */
  static play(main: (scene: Scene) => Promise<number>): void {
    runProgram(async () => {
      const binary = await findMongod(process.env.WEIR_MONGOD);
      const mongodb = await startLocalMongodb(binary, scratchFolder("weir-overload-"));
      try {
        return await main(await Scene.start(mongodb.uri));
      } finally {
        await mongodb.stop();
      }
    });
  }

  private static async start(uri: string): Promise<Scene> {
    const replica = launch(
      [`--max-old-space-size=${HEAP_MIB}`, require.resolve("@weir/service/dist/cli/main.js"), "serve"],
      { WEIR_MONGODB_URI: uri, WEIR_MONGODB_DATABASE: DATABASE, WEIR_GRPC_PORT: "0", WEIR_HTTP_PORT: "0" },
    );
    const port = await until(() => /"grpcPort":(\d+)/.exec(replica.lines.join())?.[1], 60_000);
    if (!port) throw new Error(`The replica did not start:\n${replica.lines.join("\n")}`);
    return new Scene(`127.0.0.1:${port}`, replica, new MongoClient(uri).db(DATABASE).collection("headers"));
  }

  get loggedErrors(): string[] {
    return this.replica.lines.filter((line) => /"level":("error"|"fatal"|50|60)/.test(line));
  }

  /** `stop` returns the errors that the worker has met. */
  async startWorker(namespace: string, concurrency: number): Promise<{ stop(): string[] }> {
    const worker = launch([join(__dirname, "worker-main.js"), namespace, String(concurrency)], {
      WEIR_ADDRESS: this.address,
    });
    if (!(await until(() => worker.lines.length, 60_000))) throw new Error("The worker did not start");
    return {
      stop: (): string[] => {
        send(worker, "SIGKILL");
        return worker.lines.slice(1);
      },
    };
  }

  /** Read from the database, so that looking adds nothing to the replica's load. */
  completedCount(namespace: string): Promise<number> {
    return this.runs.countDocuments({ ns: namespace, status: RunStatus.COMPLETED });
  }

  async completedIds(namespace: string): Promise<Set<string>> {
    return new Set<string>(await this.runs.distinct("id", { ns: namespace, status: RunStatus.COMPLETED }));
  }
}
