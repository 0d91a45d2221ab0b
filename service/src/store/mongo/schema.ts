import type { IndexDescription } from "mongodb";

export interface CollectionSchema {
  readonly indexes: readonly IndexDescription[];
  /** Whether it grows with the runs. Every such shard key begins with a hash. */
  readonly sharded: boolean;
  /** The fields of its shard key, unless that is `_id`. */
  readonly shardKey?: readonly [string, ...string[]];
}

/** Indexes only the documents that have the field. */
function having(field: string, name: string, key: Record<string, 1 | -1>): IndexDescription {
  return { name, key, partialFilterExpression: { [field]: { $exists: true } } };
}

export const COLLECTIONS = {
  headers: {
    sharded: true,
    indexes: [
      having("due", "due", { due: 1 }),
      having("lane", "lane", { lane: 1, priority: -1, created: 1 }),
      { name: "list", key: { ns: 1, status: 1, created: 1, _id: 1 } },
      { name: "list_workflow", key: { ns: 1, workflow: 1, status: 1, created: 1, _id: 1 } },
      having("labels", "list_label", { ns: 1, labels: 1, status: 1, created: 1, _id: 1 }),
      having("parent", "list_parent", { ns: 1, parent: 1, status: 1, created: 1, _id: 1 }),
      having("undoFailed", "list_undo_failed", { ns: 1, undoFailed: 1, status: 1, created: 1, _id: 1 }),
    ],
  },
  commits: { sharded: true, indexes: [having("due", "due", { due: 1 })] },
  snapshots: { sharded: true, indexes: [] },
  waits: { sharded: true, indexes: [{ name: "dependencies", key: { dependencies: 1 } }] },
  // A heartbeat is read when its lease looks expired, which is before the heartbeat's own time.
  leases: { sharded: true, indexes: [{ name: "until", key: { until: 1 }, expireAfterSeconds: 3600 }] },
  // The indexes of these two are those that the driver's GridFS would otherwise create at its first write.
  "artifacts.files": {
    sharded: true,
    indexes: [{ name: "filename_1_uploadDate_1", key: { filename: 1, uploadDate: 1 } }],
  },
  "artifacts.chunks": {
    sharded: true,
    shardKey: ["files_id", "n"],
    indexes: [{ name: "files_id_1_n_1", key: { files_id: 1, n: 1 }, unique: true }],
  },
  definitions: { sharded: false, indexes: [] },
  workflows: { sharded: false, indexes: [] },
  settings: { sharded: false, indexes: [] },
  workers: {
    sharded: false,
    indexes: [
      { name: "seen", key: { seen: 1 }, expireAfterSeconds: 120 },
      { name: "list", key: { ns: 1, seen: 1 } },
    ],
  },
  meta: { sharded: false, indexes: [] },
} as const satisfies Record<string, CollectionSchema>;

/** "notice_log" is capped, and so is created apart. Only the upgrade from format 1 uses "journal". */
export type CollectionName = keyof typeof COLLECTIONS | "notice_log" | "journal";
