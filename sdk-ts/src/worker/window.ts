const FIRST_WINDOW = 8;

/** A task or a timer that is this late shows that handlers are using up the processor. */
export const LATE_MS = 250;

/** How many tasks a worker asks to hold: as many as it has shown that it can begin. */
export class Window {
  size: number;
  private lateAtMs = -Infinity;

  constructor(private readonly concurrency: number) {
    this.size = Math.min(FIRST_WINDOW, concurrency);
  }

  /** Call it when every task has begun. */
  grow(held: number, nowMs: number): void {
    if (2 * held >= this.size && nowMs - this.lateAtMs > LATE_MS)
      this.size = Math.min(2 * this.size, this.concurrency);
  }

  shrink(running: number, nowMs: number): void {
    this.lateAtMs = nowMs;
    this.size = Math.max(1, Math.min(this.size, running));
  }
}
