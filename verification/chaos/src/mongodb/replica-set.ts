import { join } from "node:path";
import { formReplicaSet, type MongoProcess, startMongod } from "@weir/service/dist/mongod/index.js";
import { Restartable } from "../restartable.js";

/** Several servers share one machine, and each would take half its memory and 5% of its disk. */
const SMALL = ["--wiredTigerCacheSizeGB", "0.5", "--oplogSize", "2048"];

export type Member = Restartable<MongoProcess>;

export interface ReplicaSet {
  readonly name: string;
  readonly uri: string;
  readonly members: readonly Member[];
}

export interface ReplicaSetOptions {
  readonly binary: string;
  readonly folder: string;
  readonly name: string;
  readonly size: number;
  readonly args: readonly string[];
}

/** Resolves once the set has a primary. Its members end with this process. */
export async function startReplicaSet({
  binary,
  folder,
  name,
  size,
  args,
}: ReplicaSetOptions): Promise<ReplicaSet> {
  const members = await Promise.all(
    Array.from({ length: size }, (_, index) => {
      const member = `${name}-${index}`;
      return new Restartable<MongoProcess>(member, (previous) =>
        startMongod(binary, join(folder, member), ["--replSet", name, ...SMALL, ...args], previous?.port),
      ).start();
    }),
  );
  const hosts = members.map(({ current }) => current.host) as [string, ...string[]];
  return { name, members, uri: await formReplicaSet(name, hosts) };
}
