import type { Host } from "@weir/service/dist/runtime/support/host.js";
import type { World } from "./world.js";

/** One process, with a clock of its own. It can be frozen, cut off from the database, and killed. */
export class Machine implements Host {
  alive = true;
  cutOffUntilMs = 0;
  /** Timers that have neither fired nor been cancelled. */
  timers = 0;
  readonly onDeath = new Set<() => void>();
  private frozenUntilMs = 0;
  /** What came due during a freeze. It keeps its order, as the messages of one connection do. */
  private readonly heldUp: (() => void)[] = [];
  private readonly clockStartMs: number;
  private readonly clockRate: number;

  constructor(
    private readonly world: World,
    readonly name: string,
  ) {
    this.clockStartMs = world.random.between(1, 1e9);
    this.clockRate = world.calm ? 1 : world.random.between(0.98, 1.02);
  }

  monotonicMs(): number {
    return this.clockStartMs + this.world.nowMs * this.clockRate;
  }

  setTimer(delayMs: number, callback: () => void): () => void {
    let pending = true;
    const cancel = (): void => {
      if (pending) this.timers--;
      pending = false;
    };
    this.timers++;
    // Like Node's, a timer counts whole milliseconds, and so may fire a little early.
    this.after(Math.max(1, delayMs) / this.clockRate + this.world.random.between(-0.5, 1), () => {
      if (!pending) return;
      cancel();
      callback();
    });
    return cancel;
  }

  defer(callback: () => void): void {
    this.after(0.02, callback);
  }

  randomHex(length: number): string {
    return this.world.random.hex(length);
  }

  /** Runs something in this process, as soon after the delay as it is able to. */
  after(delayMs: number, callback: () => void): void {
    const { scheduler } = this.world;
    scheduler.after(delayMs, () => {
      if (!this.alive) return;
      if (scheduler.nowMs >= this.frozenUntilMs && this.heldUp.length === 0) callback();
      else if (this.heldUp.push(callback) === 1) this.thaw();
    });
  }

  private thaw(): void {
    const { scheduler } = this.world;
    scheduler.after(this.frozenUntilMs - scheduler.nowMs + 0.001, () => {
      if (!this.alive) return;
      const callback = scheduler.nowMs < this.frozenUntilMs ? undefined : this.heldUp.shift();
      if (this.heldUp.length > 0) this.thaw();
      callback?.();
    });
  }

  sleep(delayMs: number): Promise<void> {
    return new Promise((resolve) => {
      this.after(delayMs, resolve);
    });
  }

  freeze(durationMs: number): void {
    this.world.record(`${this.name} freezes for ${durationMs.toFixed()} ms`);
    this.frozenUntilMs = Math.max(this.frozenUntilMs, this.world.nowMs + durationMs);
  }

  kill(): void {
    if (!this.alive) return;
    this.world.record(`${this.name} is gone`);
    this.alive = false;
    for (const listener of this.onDeath) listener();
  }
}
