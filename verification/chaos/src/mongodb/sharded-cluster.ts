import { dirname, join } from "node:path";
import { startProcess } from "@weir/service/dist/mongod/index.js";
import { MongoClient } from "mongodb";
import { adopt } from "../teardown.js";
import { type ReplicaSet, startReplicaSet } from "./replica-set.js";

function seedList({ name, members }: ReplicaSet): string {
  return `${name}/${members.map(({ current }) => current.host).join(",")}`;
}

/** Starts a config server, shards of one member each, and two of the mongos beside `binary`. Returns its URI. */
export async function startShardedCluster(
  binary: string,
  folder: string,
  shardCount: number,
): Promise<string> {
  const start = (name: string, role: string): Promise<ReplicaSet> =>
    startReplicaSet({ binary, folder, name, size: 1, args: [role] });
  const [config, ...shards] = await Promise.all([
    start("config", "--configsvr"),
    ...Array.from({ length: shardCount }, (_, index) => start(`shard${index}`, "--shardsvr")),
  ]);
  const startMongos = async (name: string): Promise<string> =>
    adopt(
      await startProcess({
        binary: binary === "mongod" ? "mongos" : join(dirname(binary), "mongos"),
        args: ["--configdb", seedList(config)],
        logPath: join(folder, `${name}.log`),
      }),
    ).host;
  // Each has its own idea of the cluster's time, and the driver spreads calls over both.
  const hosts = await Promise.all(["mongos-a", "mongos-b"].map(startMongos));
  const uri = `mongodb://${hosts.join(",")}/`;
  const client = new MongoClient(uri);
  try {
    for (const shard of shards) await client.db("admin").command({ addShard: seedList(shard) });
  } finally {
    await client.close();
  }
  return uri;
}
