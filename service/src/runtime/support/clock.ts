import type { Store } from "../../store/store.js";
import type { Host } from "./host.js";
import { TIMING } from "./timing.js";

export const SYNC_EVERY_MS = 1000;

/** The database's time, which all replicas share, and when this replica last could not reach the database. */
export class Clock {
  private offsetMs = 0;
  private syncedAt = -Infinity;
  private troubleAt = -Infinity;
  private lastUs = 0;
  private takesWrites = true;

  constructor(
    private readonly host: Host,
    private readonly store: Store,
  ) {}

  nowMs(): number {
    return Math.floor(this.host.monotonicMs() + this.offsetMs);
  }

  /** Greater with every call. */
  uniqueUs(): number {
    return (this.lastUs = Math.max(this.lastUs + 1, this.nowMs() * 1000));
  }

  get connected(): boolean {
    return this.host.monotonicMs() - this.syncedAt < SYNC_EVERY_MS + TIMING.outageMs;
  }

  get writable(): boolean {
    return this.takesWrites;
  }

  /** The database has stopped taking writes, or takes them again. Either way, it has been out until now. */
  noteWritable(writable: boolean): void {
    this.takesWrites = writable;
    this.troubleAt = this.host.monotonicMs();
  }

  /** Since when heartbeats could have been recorded here. Starting up and being paused count as outages. */
  healthySinceMs(): number {
    return this.connected && this.takesWrites ? Math.floor(this.troubleAt + this.offsetMs) : this.nowMs();
  }

  /** Passes on a database call, and notes if it failed or hung. */
  async observe<T>(call: Promise<T>): Promise<T> {
    const began = this.host.monotonicMs();
    try {
      const result = await call;
      if (this.host.monotonicMs() - began > TIMING.outageMs) this.troubleAt = this.host.monotonicMs();
      return result;
    } catch (error) {
      this.troubleAt = this.host.monotonicMs();
      throw error;
    }
  }

  async sync(): Promise<void> {
    const sent = this.host.monotonicMs();
    const databaseMs = await this.observe(this.store.clockMs());
    const received = this.host.monotonicMs();
    if (!this.connected) this.troubleAt = received;
    // The database read its clock between the two, so the offset moves only as far as it provably must.
    const guess = this.syncedAt === -Infinity ? databaseMs - (sent + received) / 2 : this.offsetMs;
    this.offsetMs = Math.min(Math.max(guess, databaseMs - received), databaseMs + 1 - sent);
    this.syncedAt = received;
  }
}
