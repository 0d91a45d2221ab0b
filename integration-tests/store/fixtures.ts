import { randomBytes } from "node:crypto";
import * as os from "node:os";
import { RunStatus } from "@weir/sdk/proto";
import type { MongoClientOptions } from "mongodb";
import { pino } from "pino";
import { connect } from "../../service/src/store/mongo/connect.js";
import { MongoStore } from "../../service/src/store/mongo/mongo-store.js";
import { prepare } from "../../service/src/store/mongo/prepare.js";
import type { CommitRecord, Header, RunRecord } from "../../service/src/store/store.js";
import type { Link } from "../../verification/simulation/src/store/link.js";
import { afterFile, mongodbUri, shard, sharded } from "../support/index.js";

export async function openStore(name: string, options?: MongoClientOptions) {
  if (sharded) await shard(name);
  // Left to itself the driver uses import(), which jest does not allow.
  const database = await connect({ mongodbUri, database: name }, { runtimeAdapters: { os }, ...options });
  const log = pino({ level: "silent" });
  const store = new MongoStore(database, log);
  afterFile(() => store.close());
  await prepare(database, log);
  return { store, db: database.db };
}

/** Takes the fake store to its tables without delay or fault. */
export function directLink(): Link {
  return {
    read: async (query) => query(),
    write: async (items, apply) => items.map((item) => apply(item)),
    notify: (listener, change) => void setImmediate(change, listener),
    databaseMs: Date.now,
  };
}

export function newId() {
  return randomBytes(20).toString("hex");
}

export function commit(runId: string, position: number, fields?: Partial<CommitRecord>): CommitRecord {
  return { runId, position, namespace: "ns", writer: "me", serial: 1, body: "[]", ...fields };
}

export function header(runId: string, position: number, fields?: Partial<Header>): Header {
  return {
    runId,
    position,
    status: RunStatus.RUNNING,
    dueMs: undefined,
    lanes: [],
    hasSnapshot: false,
    ...fields,
  };
}

export function run({
  id = newId(),
  namespace = "ns",
  head,
  ...fields
}: Partial<RunRecord> & { id?: string; namespace?: string; head?: Partial<Header> } = {}): RunRecord & {
  id: string;
} {
  return {
    id,
    header: header(id, 0, head),
    first: commit(id, 0, { namespace }),
    workflowName: "w",
    labels: [],
    parentId: undefined,
    rootId: id,
    priority: 0,
    createdUs: 1,
    ...fields,
  };
}
