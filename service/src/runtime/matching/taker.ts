import type { LeasedTask } from "../../engine/commands/lease.js";
import type { Offer } from "../../engine/owed.js";

/** A gRPC client reads 4 MiB by default. The rest is for the tokens that go with the tasks. */
export const MAX_ANSWER_BYTES = 4 * 1024 * 1024 - 128 * 1024;

/** What a worker says of itself. */
export interface WorkerSpec {
  readonly namespace: string;
  readonly queue: string;
  readonly workerId: string;
  /** What each of its handlers costs, or 0. */
  readonly costs: ReadonlyMap<string, number>;
}

/** What a taker must know of tasks in order to find room for them. */
export type TaskKind = Pick<Offer, "suspect" | "bytesEach">;

/** Room that is set aside while a lease is being committed. */
export interface Reservation {
  readonly maxBytes: number;
  /** Set by a stream: how many tasks its worker holds. */
  readonly peers?: number;
  /** Takes the tasks that were leased, which may be none. */
  settle(tasks: readonly LeasedTask[]): void;
}

/** A poll or a stream, to which tasks can be leased. */
export interface Taker {
  readonly worker: WorkerSpec;
  /** How many tasks it has, or is about to get. */
  readonly busy: number;
  /** How many of these tasks it would take now. */
  roomFor(kind: TaskKind): number;
  reserve(runId: string, kind: TaskKind, count: number): Reservation;
  /** It gets no more tasks. */
  close(): void;
}

export const ANY_TASK: TaskKind = { suspect: false, bytesEach: 0 };
