import { LRUCache } from "lru-cache";
import type { Host } from "../support/host.js";

/** Quicker work is not counted. */
const COSTLY_MS = 2;
/** Costly work pauses once it has taken this long. */
const SLICE_MS = 10;
/** How long a namespace is held to the pauses after its last costly work. */
const REMEMBER_MS = 10_000;

/**
 * Keeps costly work, which cannot be interrupted, to half of the replica's thread: a slice of it is followed by a pause
 * as long. Only the namespaces that cause such work wait out the pauses, and they take turns.
 */
export class Pacer {
  private readonly costlyAtMs = new LRUCache<string, number>({ max: 10_000 });
  /** The namespace whose turn is next comes first. */
  private readonly lines = new Map<string, (() => void)[]>();
  private usedMs = 0;
  private pausing = false;

  constructor(private readonly host: Pick<Host, "monotonicMs" | "setTimer">) {}

  run<T>(namespace: string, work: () => T): T | Promise<T> {
    const costlyAtMs = this.pausing && this.costlyAtMs.get(namespace);
    if (!costlyAtMs || this.host.monotonicMs() - costlyAtMs > REMEMBER_MS) return this.timed(namespace, work);
    return new Promise((resolve) => {
      // The inner promise passes on what the work throws.
      const begin = (): void => resolve(new Promise((done) => done(this.timed(namespace, work))));
      if (!this.lines.get(namespace)?.push(begin)) this.lines.set(namespace, [begin]);
    });
  }

  /** Does the work at once, and counts it. */
  timed<T>(namespace: string, work: () => T): T {
    const fromMs = this.host.monotonicMs();
    const result = work();
    const toMs = this.host.monotonicMs();
    if (toMs - fromMs < COSTLY_MS) return result;
    this.costlyAtMs.set(namespace, toMs);
    this.usedMs += toMs - fromMs;
    if (!this.pausing && this.usedMs >= SLICE_MS) this.pause();
    return result;
  }

  private pause(): void {
    this.pausing = true;
    this.host.setTimer(this.usedMs, () => this.resume());
    this.usedMs = 0;
  }

  private resume(): void {
    // A namespace's first costly work can fall into a pause.
    if (this.usedMs >= SLICE_MS) return this.pause();
    this.pausing = false;
    // A namespace that is served goes to the end of the map, where this loop comes to it again.
    for (const [namespace, line] of this.lines) {
      if (this.pausing) return;
      const begin = line.shift();
      this.lines.delete(namespace);
      if (line.length > 0) this.lines.set(namespace, line);
      begin?.();
    }
  }
}
