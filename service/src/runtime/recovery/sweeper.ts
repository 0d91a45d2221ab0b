import type { Context } from "../support/context.js";
import { TIMING } from "../support/timing.js";
import type { Tracker } from "./tracker.js";

const PAGE = 500;

/**
 * How far back a sweep looks, and how often. MongoDB keeps the index entry of every due time that was cleared for five
 * minutes, and a search steps over them all. Due times are written well ahead, so only a write that was held up lands
 * behind the last sweep.
 */
const REACHES = [
  { backMs: Infinity, everyMs: 60_000 },
  { backMs: 30_000, everyMs: 4000 },
  { backMs: 1000, everyMs: 0 },
];

/** Takes over the runs whose time has come, or whose replica has let it pass. */
export class Sweeper {
  private readonly reaches = REACHES.map((reach) => ({ ...reach, sweptAtMs: 0 }));

  constructor(
    private readonly context: Context,
    private readonly tracker: Tracker,
    private readonly hasRoom: () => boolean,
  ) {}

  async sweep(): Promise<void> {
    const { clock, store } = this.context;
    const byMs = clock.nowMs();
    const ripe = this.reaches.filter(({ everyMs, sweptAtMs }) => byMs - sweptAtMs >= everyMs);
    const fromMs = Math.max(0, Math.min(byMs, ...ripe.map(({ backMs, sweptAtMs }) => sweptAtMs - backMs)));
    while (this.hasRoom()) {
      const untilMs = clock.nowMs() + TIMING.graceMs;
      const [due, reminded] = await Promise.all([
        store.claimDue(byMs + TIMING.sweepAheadMs, untilMs, PAGE, fromMs),
        store.claimReminders(byMs, untilMs, PAGE, fromMs),
      ]);
      // A short page proves nothing, as another replica may have claimed the rest of it.
      if (due.length + reminded.length === 0) {
        for (const reach of ripe) reach.sweptAtMs = byMs;
        return;
      }
      await this.tracker.adopt([...due.map((runId) => ({ runId })), ...reminded]);
    }
  }
}
