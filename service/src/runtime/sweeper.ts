import type { Context } from "./context.js";
import type { Keeper } from "./keeper.js";
import { TIMING } from "./timing.js";

const PAGE = 500;

/**
 * Takes over the runs whose time has come, or whose replica has let it pass.
 *
 * MongoDB keeps the index entry of every due time that was cleared for five minutes, and a search steps over them all.
 * So a sweep mostly begins shortly before the last one's end. A due time is written well ahead, and can fall behind
 * that only if its write was held up, which counts as an outage on the replica that made it.
 */
export class Sweeper {
  private sweptToMs = 0;
  private sweptAllAtMs = -Infinity;

  constructor(
    private readonly context: Context,
    private readonly keeper: Keeper,
    private readonly hasRoom: () => boolean,
  ) {}

  async sweep(): Promise<void> {
    const { clock, store } = this.context;
    const byMs = clock.nowMs();
    const all = byMs - this.sweptAllAtMs >= TIMING.sweepAllMs || byMs - clock.healthySinceMs() < TIMING.graceMs;
    const fromMs = all ? undefined : this.sweptToMs - TIMING.outageMs;
    while (this.hasRoom()) {
      const untilMs = clock.nowMs() + TIMING.graceMs;
      const [due, marked] = await Promise.all([
        store.claimDue(byMs + TIMING.sweepAheadMs, untilMs, PAGE, fromMs),
        store.claimMarks(byMs, untilMs, PAGE, fromMs),
      ]);
      // A short page proves nothing, as another replica may have claimed the rest of it.
      if (due.length + marked.length === 0) {
        this.sweptToMs = byMs;
        if (all) this.sweptAllAtMs = byMs;
        return;
      }
      await this.keeper.adopt([...due.map((runId) => ({ runId })), ...marked]);
    }
  }
}
