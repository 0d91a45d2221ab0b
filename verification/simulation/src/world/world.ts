import { createHash } from "node:crypto";
import { Random } from "./random.js";
import { Scheduler } from "./scheduler.js";

/** How likely each small mishap is, each time that it could happen. */
export interface Weather {
  readonly failedCall: number;
  readonly slowCall: number;
  readonly lostChange: number;
  readonly lateChange: number;
  readonly lostMessage: number;
}

export const FAIR: Weather = { failedCall: 0, slowCall: 0, lostChange: 0, lateChange: 0, lostMessage: 0 };

/** What all the parts of one simulation share. */
export class World {
  readonly random: Random;
  readonly scheduler = new Scheduler();
  /** A calm seed has no faults at all, and is held to tighter bounds. */
  readonly calm: boolean;
  /** Some handlers have steps and waits of their own. */
  readonly hasAgents: boolean;
  weather = FAIR;
  /** Until when a fault may still be at work. */
  troubledUntilMs = 0;
  /** Until when the database refuses every write, while it goes on answering reads. */
  refusesWritesUntilMs = 0;
  /** What the database's clock shows at time 0. A failover may change it. */
  databaseEpochMs = 1_800_000_000_000;
  failure: string | undefined;
  /** How often each thing worth knowing of happened. */
  readonly counts = new Map<string, number>();
  private readonly usualLatencyMs: number;
  private readonly digest = createHash("sha256");

  constructor(
    seed: number,
    readonly print?: (line: string) => void,
  ) {
    this.random = new Random(Math.imul(seed, 0x2c1b3c6d));
    this.calm = seed % 4 === 0;
    this.hasAgents = seed % 3 !== 0;
    this.usualLatencyMs = this.random.pick([0.5, 2, 6]);
  }

  get nowMs(): number {
    return this.scheduler.nowMs;
  }

  get databaseMs(): number {
    return Math.floor(this.databaseEpochMs + this.nowMs);
  }

  /** One way, with a tail, so that messages overtake each other. */
  latencyMs(): number {
    return this.usualLatencyMs * this.random.between(0.1, this.random.chance(0.1) ? 4 : 1);
  }

  /** Notes a fault that lasts this long, and returns the duration. */
  trouble(what: string, durationMs = 0): number {
    this.troubledUntilMs = Math.max(this.troubledUntilMs, this.nowMs + durationMs);
    this.count(what);
    return durationMs;
  }

  count(what: string): void {
    this.counts.set(what, (this.counts.get(what) ?? 0) + 1);
  }

  /** Adds to the story of the seed, whose digest shows whether two runs of it were the same. */
  record(line: string): void {
    const timed = `${this.nowMs.toFixed(3).padStart(10)} ${line}`;
    this.digest.update(timed);
    this.print?.(timed);
  }

  finish(): string {
    return this.digest.digest("hex").slice(0, 16);
  }

  readonly fail = (cause: unknown): void => {
    const text = cause instanceof Error ? (cause.stack ?? cause.message) : String(cause);
    this.failure ??= `at ${this.nowMs.toFixed(3)} ms: ${text}`;
    this.scheduler.stop();
  };

  spawn(activity: Promise<unknown>): void {
    activity.catch(this.fail);
  }
}
