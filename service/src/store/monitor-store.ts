import type { ListQuery, Registration } from "./store.js";

export interface LaneCount {
  readonly lane: string;
  /** Counted up to MAX_COUNTED. */
  readonly runs: number;
  readonly oldestCreatedUs: number;
}

export const MAX_COUNTED = 100_000;

/** What a worker says of its slots. */
export interface WorkerLoad {
  readonly slots: number;
  readonly busySlots: number;
  readonly overdueSlots: number;
  readonly stalled: boolean;
  readonly longestHandler: string;
  readonly longestMs: number;
}

export interface WorkerRecord {
  readonly load?: WorkerLoad | undefined;
  readonly namespace: string;
  readonly workerId: string;
  readonly queue: string;
  readonly handlers: readonly string[];
  readonly seenMs: number;
  /** It has ended its stream, or died. */
  readonly gone?: boolean | undefined;
}

export interface RegisteredVersion extends Registration {
  readonly hash: string;
}

export type RunFilter = Pick<ListQuery, "namespace" | "workflowName" | "labels">;

export interface HeaderFeed {
  /** Returns the cursor that it starts from. */
  open(): Promise<string>;
  /** The runs that were created or changed status, if any do within a second or so, and where to resume after them. */
  next(): Promise<{ runIds: string[]; cursor: string }>;
  close(): Promise<void>;
}

/** The reads that only show what goes on. No run depends on them. */
export interface MonitorStore {
  /** The lanes that begin with the prefix and have runs listed. */
  countLanes(prefix: string): Promise<LaneCount[]>;
  writeWorkers(workers: readonly WorkerRecord[]): Promise<void>;
  /** Without a namespace, those of all. */
  readWorkers(namespace: string | undefined, sinceMs: number, limit: number): Promise<WorkerRecord[]>;
  /** By name, then by version. */
  listVersions(
    namespace: string,
    after: Omit<Registration, "namespace"> | undefined,
    limit: number,
  ): Promise<RegisteredVersion[]>;
  /** An empty cursor means from now on. The feed throws a Refusal for a cursor that is malformed or too old. */
  followHeaders(filter: RunFilter, cursor: string): HeaderFeed;
}
