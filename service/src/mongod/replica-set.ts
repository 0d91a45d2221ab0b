import { setTimeout as sleep } from "node:timers/promises";
import { MongoClient, MongoServerError, type Db } from "mongodb";

const FORMING_MS = 60_000;

interface ReplicaSetConfig {
  members: { _id: number; host: string }[];
}

/**
 * Makes mongods that were started with `--replSet <name>` into a replica set, or tells an existing set that
 * its members have moved to these hosts. Resolves with the set's URI once it has a primary.
 */
export async function formReplicaSet(name: string, hosts: [string, ...string[]]): Promise<string> {
  const client = new MongoClient(`mongodb://${hosts[0]}`, { directConnection: true });
  const deadlineMs = Date.now() + FORMING_MS;
  let refusal: MongoServerError | undefined;
  try {
    while (Date.now() < deadlineMs) {
      try {
        if (await advance(client.db("admin"), name, hosts)) {
          return `mongodb://${hosts.join(",")}/?replicaSet=${name}`;
        }
      } catch (error) {
        // A member refuses these commands while it is still loading its stored configuration.
        if (!(error instanceof MongoServerError)) throw error;
        refusal = error;
      }
      await sleep(25);
    }
  } finally {
    await client.close();
  }
  throw new Error(`The replica set on ${hosts.join(", ")} elected no primary. ${refusal?.message ?? ""}`);
}

/** Takes the next step towards a set of these hosts, and says whether it is complete. */
async function advance(admin: Db, name: string, hosts: string[]): Promise<boolean> {
  const members = hosts.map((host, _id) => ({ _id, host }));
  const config = await storedConfig(admin);
  if (!config) {
    await admin.command({ replSetInitiate: { _id: name, members } });
  } else if (config.members.some((member, index) => member.host !== hosts[index])) {
    // Forced, because a set whose members cannot find themselves has no primary to ask.
    await admin.command({ replSetReconfig: { ...config, members }, force: true });
  }
  const hello = await admin.command({ hello: 1 });
  return hello.isWritablePrimary === true || (hello.primary !== undefined && hello.primary !== hello.me);
}

async function storedConfig(admin: Db): Promise<ReplicaSetConfig | undefined> {
  try {
    return (await admin.command({ replSetGetConfig: 1 })).config as ReplicaSetConfig;
  } catch (error) {
    if (error instanceof MongoServerError && error.codeName === "NotYetInitialized") return undefined;
    throw error;
  }
}
