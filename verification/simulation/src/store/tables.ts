import { addressOf } from "@weir/service/dist/engine/support/ids.js";
import type * as s from "@weir/service/dist/store/store.js";

/** Something that can be claimed by its time. */
export interface Due {
  dueMs: number | undefined;
}

export interface RunRow extends Due {
  readonly record: s.RunRecord;
  header: s.Header;
  /** Claims change these two. The header's own are as they were written. */
  dueMs: number | undefined;
  lanes: readonly string[];
}

/** Sees each write at the moment that it becomes durable. */
export interface Witness {
  commit(commit: s.CommitRecord): void;
  snapshot(snapshot: s.Snapshot): void;
  claim(runId: string): void;
  /** Any other write on a run's behalf. */
  upkeep(runId: string, what: string): void;
}

export function idOf({ runId, position }: s.CommitKey): string {
  return `${runId}:${String(position)}`;
}

/** The contents of a fake database, which several stores share. */
export class Tables {
  readonly runs = new Map<string, RunRow>();
  readonly commits = new Map<string, s.CommitRecord>();
  readonly reminders = new Map<string, s.CommitKey & Due>();
  readonly snapshots = new Map<string, s.Snapshot>();
  readonly waits = new Map<string, s.WaitRecord>();
  /** For each waiter, the highest epoch that its waits were dropped below. */
  readonly droppedBelow = new Map<string, number>();
  readonly heartbeats = new Map<string, s.LastHeard>();
  readonly definitions = new Map<string, string>();
  readonly versions = new Map<string, { hash: string; promote: boolean }>();
  readonly settings = new Map<string, string>();
  readonly subscribers = new Set<(writer: string, change: (listener: s.NoticeListener) => void) => void>();

  constructor(readonly witness?: Witness) {}

  rowOf(runId: string): RunRow | undefined {
    const row = this.runs.get(addressOf(runId));
    return row?.header.runId === runId ? row : undefined;
  }

  eraseCommit(key: s.CommitKey): void {
    this.commits.delete(idOf(key));
    this.reminders.delete(idOf(key));
  }

  publish(writer: string, change: (listener: s.NoticeListener) => void): void {
    for (const subscriber of this.subscribers) subscriber(writer, change);
  }
}
