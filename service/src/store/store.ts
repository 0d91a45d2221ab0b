import type { RunStatus } from "@weir/sdk/proto";
import { FileStore } from "./file-store.js";
import type { MonitorStore } from "./monitor-store.js";

/** The database did not answer, so a write may or may not have happened, and may yet. */
export class StoreError extends Error {
  override readonly name = "StoreError";
}

/**
 * The database turned the call down, and will until an operator acts. This call had no effect, though an earlier try of
 * it may have. The message is the database's own, for the log. The reason is fit for any caller.
 */
export class StoreRefusal extends StoreError {
  constructor(
    message: string,
    readonly reason: string,
  ) {
    super(message);
  }
}

/** In place of a result: there was no room for it in this answer, so ask again. Some other result did fit. */
export const UNREAD = Symbol("unread");

export type OrUnread<T> = T | undefined | typeof UNREAD;

export interface CommitKey {
  readonly runId: string;
  /** 0, 1, 2, ... Position 0 is stored with the run. */
  readonly position: number;
}

export interface CommitRecord extends CommitKey {
  readonly namespace: string;
  /** The replica that wrote it and a number that it uses once: together, who won the position. */
  readonly writer: string;
  readonly serial: number;
  readonly body: string;
  /** Makes the commit findable by `claimReminders` from this time on, until `clearReminders`. */
  readonly reminderMs?: number;
}

/** Higher priority first, then the older run. */
export interface Rank {
  readonly priority: number;
  readonly createdUs: number;
}

/** The part of a run that changes and that queries search. It may lag behind the journal. */
export interface Header extends CommitKey {
  readonly status: RunStatus;
  readonly endedMs?: number | undefined;
  /** When some replica must look at the run again. */
  readonly dueMs: number | undefined;
  /** The namespace, queue and handler of each kind of task that waits for a worker. */
  readonly lanes: readonly string[];
  /** Once true, it stays so. */
  readonly hasSnapshot: boolean;
  /** A compensation of the run has failed. A header without it clears it. */
  readonly undoFailed?: boolean;
}

export interface RunRecord extends Rank {
  readonly header: Header;
  readonly first: CommitRecord;
  readonly workflowName: string;
  readonly labels: readonly (readonly [string, string])[];
  readonly parentId: string | undefined;
  readonly rootId: string;
}

export interface StoredRun {
  readonly first: CommitRecord;
  /** The journal reaches at least this far. */
  readonly position: number;
  readonly hasSnapshot: boolean;
}

export interface Snapshot extends CommitKey {
  readonly namespace: string;
  readonly text: string;
  /** How many types of event its writer knew. Weir 0.1 did not say. */
  readonly eventTypes?: number;
}

export type Insertion = "inserted" | "taken" | "unknown" | StoreRefusal;

export interface QueuedRun extends Rank {
  readonly runId: string;
}

export interface ClaimedRun extends QueuedRun {
  /** Its first commit, if that is small and its header knows of no other. */
  readonly first?: CommitRecord | undefined;
}

export interface ListCursor {
  readonly createdUs: number;
  readonly runId: string;
}

export interface ListQuery {
  readonly namespace: string;
  readonly statuses: readonly RunStatus[];
  readonly workflowName?: string;
  readonly labels: readonly (readonly [string, string])[];
  readonly parentId?: string;
  readonly endedByMs?: number;
  /** If true, only the runs whose header says so. False filters nothing. */
  readonly undoFailed?: boolean;
  readonly after?: ListCursor;
  readonly limit: number;
}

/** Where news of a dependency goes. */
export interface Edge {
  readonly waiterId: string;
  /** The replica that opened the wait, and that acts on news for it until the given time. */
  readonly home: string;
  readonly homeUntilMs: number;
}

export interface WaitRecord extends Edge {
  readonly namespace: string;
  readonly epoch: number;
  /** Of the dependencies, which need not exist yet. */
  readonly addresses: readonly string[];
}

/** What was last heard of a lease's worker. */
export interface LastHeard {
  readonly untilMs: number;
  /** How many tasks the worker held, if its stream has said. */
  readonly peers?: number | undefined;
  /** The stream broke off, and no heartbeat has come since. */
  readonly broken?: boolean | undefined;
}

export interface Heartbeat extends LastHeard {
  readonly namespace: string;
  readonly token: string;
}

/** A hint from one replica to the others. Losing one only costs time. */
export type Notice =
  | ({ readonly kind: "queued"; readonly lane: string } & Rank)
  /** With `news`, the run has ended or been retried. */
  | ({ readonly kind: "committed"; readonly news: boolean } & CommitKey)
  /** The sender has read the run this far, and wants to hear of its later commits. */
  | ({ readonly kind: "read" } & CommitKey)
  | { readonly kind: "contended" | "revoked"; readonly runId: string }
  | { readonly kind: "settings" };

export interface NoticeListener {
  /** `atMs` is when they were posted. */
  notices(notices: readonly Notice[], atMs: number): void;
  /** Notices up to now may have been missed. */
  gap(): void;
}

export interface Registration {
  readonly namespace: string;
  readonly name: string;
  readonly version: string;
}

/** Something that an operator sets, such as a shared limit. */
export interface Setting {
  readonly kind: string;
  readonly namespace: string;
  readonly key: string;
  /** Anything that JSON can hold. */
  readonly value: unknown;
}

/**
 * All that Weir asks of a database. A write resolves once a majority has it on disk. A read sees only such
 * writes, and all that resolved, or that were read, before it began. Any method may throw StoreError.
 */
export interface Store {
  readonly monitor?: MonitorStore;
  readonly files?: FileStore;

  /** "taken": a run with that address exists. */
  insertRuns(runs: readonly RunRecord[]): Promise<Insertion[]>;
  /** "taken": the position is filled. */
  insertCommits(commits: readonly CommitRecord[]): Promise<Insertion[]>;
  readRuns(addresses: readonly string[]): Promise<OrUnread<StoredRun>[]>;
  readCommits(keys: readonly CommitKey[]): Promise<OrUnread<CommitRecord>[]>;

  /** Ignores a header for a run that is not stored, or that is behind the stored one. */
  writeHeaders(headers: readonly Header[]): Promise<void>;
  /** Deletes all that is stored of these runs but their journals, files included, which frees their addresses. */
  eraseRuns(runIds: readonly string[]): Promise<void>;
  /** Deletes the commits before these, but for the first of each run. */
  eraseCommits(below: readonly CommitKey[]): Promise<void>;
  /** Deletes the journals that end in these commits, and those last. */
  eraseJournals(tombstones: readonly CommitKey[]): Promise<void>;
  /** Keeps the one at the higher position. */
  writeSnapshot(snapshot: Snapshot): Promise<void>;
  readSnapshot(runId: string): Promise<Snapshot | undefined>;

  /** The runs that are due by `byMs` but not before `fromMs`, each handed to one caller and not due again before `untilMs`. */
  claimDue(byMs: number, untilMs: number, limit: number, fromMs?: number): Promise<string[]>;
  /** The same for commits with a reminder. */
  claimReminders(byMs: number, untilMs: number, limit: number, fromMs?: number): Promise<CommitKey[]>;
  clearReminders(keys: readonly CommitKey[]): Promise<void>;
  /**
   * Takes a lane's most urgent runs off all their lanes, due at `untilMs` at the latest. `next` ranks the best left.
   * It passes over any that outrank `from`, and so need not search the places of all that were claimed before.
   */
  claimQueued(
    lane: string,
    untilMs: number,
    limit: number,
    from?: Rank,
  ): Promise<{ runs: ClaimedRun[]; next?: Rank }>;
  /** Those of the lanes that have runs listed. */
  listedLanes(lanes: readonly string[]): Promise<string[]>;
  /** Newest first. */
  listRuns(query: ListQuery): Promise<ListCursor[]>;

  addWaits(waits: readonly WaitRecord[]): Promise<void>;
  readEdges(addresses: readonly string[]): Promise<Edge[][]>;
  dropWaits(waits: readonly { readonly waiterId: string; readonly belowEpoch: number }[]): Promise<void>;

  /** Keeps the later time. */
  writeHeartbeats(heartbeats: readonly Heartbeat[]): Promise<void>;
  readHeartbeats(tokens: readonly string[]): Promise<(LastHeard | undefined)[]>;

  writeDefinition(namespace: string, hash: string, json: string): Promise<void>;
  readDefinition(namespace: string, hash: string): Promise<string | undefined>;
  /**
   * Gives the version this hash unless it has one, and returns the one that it has. Then, if the two agree,
   * the version becomes the default when `makeDefault` is true, or is unset and the version is new.
   */
  register(registration: Registration, hash: string, makeDefault: boolean | undefined): Promise<string>;
  /** The hash of each version. An empty version asks for the default. */
  resolve(registrations: readonly Registration[]): Promise<(string | undefined)[]>;

  /** An undefined value deletes the setting. */
  writeSetting(setting: Setting): Promise<void>;
  readSettings(): Promise<Setting[]>;

  postNotices(writer: string, notices: readonly Notice[], atMs: number): Promise<void>;
  /** Reports what other writers post, late or not at all, until the store is closed. */
  subscribe(writer: string, listener: NoticeListener): void;

  /** Reports every write that the database refuses, whichever method made it. There is one such listener. */
  onRefusedWrite(listener: (refusal: StoreRefusal) => void): void;
  /** The version of the stored format, which a newer release may raise at any time. */
  readFormat(): Promise<number | undefined>;
  clockMs(): Promise<number>;
  close(): Promise<void>;
}
