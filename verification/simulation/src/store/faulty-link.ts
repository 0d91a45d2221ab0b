import { type NoticeListener, StoreError, StoreRefusal } from "@weir/service/dist/store/store.js";
import type { Machine } from "../world/machine.js";
import type { World } from "../world/world.js";
import type { Link } from "./link.js";

/** Far more than the busiest seed needs. */
const MAX_CALLS_PER_SECOND = 2000;

/** One replica's connection to the database. What it has sent arrives whether or not the replica lives. */
export class FaultyLink implements Link {
  /** Called as each write leaves, for the faults that strike between two writes. */
  onWrite: (() => void) | undefined;
  onRefusedWrite: ((refusal: StoreRefusal) => void) | undefined;
  private second = 0;
  private calls = 0;
  private lastChangeAtMs = 0;

  constructor(
    private readonly world: World,
    private readonly machine: Machine,
  ) {}

  read<T>(query: () => T): Promise<T> {
    return new Promise((resolve, reject) => {
      if (!this.begin()) return;
      if (this.fails()) {
        this.machine.after(this.failureDelayMs(), () => {
          reject(new StoreError("a read failed"));
        });
        return;
      }
      this.world.scheduler.after(this.travelMs(), () => {
        this.machine.after(this.travelMs(), resolve.bind(undefined, query()));
      });
    });
  }

  write<Item, Result>(
    items: readonly Item[],
    apply: (item: Item) => Result,
    unknown?: Result,
  ): Promise<Result[]> {
    const { world, machine } = this;
    const { random, scheduler } = world;
    return new Promise((resolve, reject) => {
      if (!this.begin()) return;
      const failed = this.fails();
      if (!failed && world.nowMs < world.refusesWritesUntilMs) {
        this.refuse(unknown === undefined ? undefined : items, resolve, reject);
        return;
      }
      const results = items.map(() => unknown as Result);
      const arrivalMs = this.travelMs();
      let answerMs = arrivalMs;
      let doubtful = false;
      items.forEach((item, index) => {
        const fates =
          world.nowMs < world.refusesWritesUntilMs ? ["lost"] : ["applied", "lost", "late", "unconfirmed"];
        const fate = failed ? random.pick(fates) : "applied";
        doubtful ||= fate !== "applied";
        if (fate === "lost") {
          world.count("writes lost");
          return;
        }
        let delayMs = arrivalMs + (index > 0 ? world.latencyMs() / 4 : 0);
        if (fate === "late") delayMs += world.trouble("writes applied late", this.longMs(9000));
        else answerMs = Math.max(answerMs, delayMs);
        if (fate === "unconfirmed") world.count("writes applied unconfirmed");
        scheduler.after(delayMs, () => {
          const result = apply(item);
          if (fate === "applied") results[index] = result;
        });
      });
      const rejects = failed && (unknown === undefined || !doubtful || random.chance(0.7));
      machine.after(answerMs + (rejects ? this.failureDelayMs() : this.travelMs()), () => {
        if (rejects) reject(new StoreError("a write's outcome is unknown"));
        else resolve(results);
      });
      this.onWrite?.();
    });
  }

  /** Changes come in order, so one that is late holds up the rest. A loss may or may not be owned up to. */
  notify(listener: NoticeListener, change: (listener: NoticeListener) => void): void {
    const { world, machine } = this;
    const { random, weather, nowMs } = world;
    if (!machine.alive) return;
    let delayMs = world.latencyMs() + Math.max(0, machine.cutOffUntilMs - nowMs);
    if (random.chance(weather.lateChange)) delayMs += world.trouble("changes late", this.longMs(4000));
    this.lastChangeAtMs = Math.max(this.lastChangeAtMs + 0.001, nowMs + delayMs);
    const lost = random.chance(weather.lostChange);
    if (lost) world.trouble("changes lost");
    machine.after(this.lastChangeAtMs - nowMs, () => {
      if (!lost) change(listener);
      else if (random.chance(0.2)) listener.gap();
    });
  }

  databaseMs(): number {
    return this.world.databaseMs;
  }

  /** MongoDB refuses a whole command, or each of its documents. Only an insert passes the latter on as its results. */
  private refuse<Result>(
    inserted: readonly unknown[] | undefined,
    resolve: (results: Result[]) => void,
    reject: (error: Error) => void,
  ): void {
    const { world } = this;
    const refusal = new StoreRefusal("a write was refused", "the disk is full");
    world.count("writes refused");
    this.machine.after(this.travelMs() + this.travelMs(), () => {
      this.onRefusedWrite?.(refusal);
      if (inserted && world.random.chance(0.5)) resolve(inserted.map(() => refusal as Result));
      else reject(refusal);
    });
  }

  /** A process that was killed in mid-turn sends nothing more. */
  private begin(): boolean {
    const second = Math.floor(this.world.nowMs / 1000);
    this.calls = second === this.second ? this.calls + 1 : 1;
    this.second = second;
    if (this.calls > MAX_CALLS_PER_SECOND) this.world.fail(`${this.machine.name} spins on the database`);
    return this.machine.alive;
  }

  private fails(): boolean {
    return (
      this.world.nowMs < this.machine.cutOffUntilMs || this.world.random.chance(this.world.weather.failedCall)
    );
  }

  private failureDelayMs(): number {
    return this.world.trouble(
      "calls failed",
      this.world.random.chance(0.15) ? this.longMs(3000) : this.world.latencyMs(),
    );
  }

  private travelMs(): number {
    const { world } = this;
    return world.random.chance(world.weather.slowCall)
      ? world.trouble("calls slow", this.longMs(3000))
      : world.latencyMs();
  }

  /** Tens of milliseconds are as likely as seconds. */
  private longMs(longestMs: number): number {
    return 10 * (longestMs / 10) ** this.world.random.fraction();
  }
}
