import { setTimeout as sleep } from "node:timers/promises";
import { WeirError } from "../errors.js";
import { isTransient } from "./call-error.js";

const FIRST_PAUSE_MS = 50;
const MAX_PAUSE_MS = 2000;

/** Doubles with each failure. The jitter keeps clients that failed together from returning together. */
export function pauseMs(failures: number): number {
  return Math.min(FIRST_PAUSE_MS * 2 ** failures, MAX_PAUSE_MS) * (0.5 + Math.random() / 2);
}

/** Sleeps, or rejects with the reason of the first signal to abort. */
export async function pause(ms: number, ...signals: (AbortSignal | undefined)[]): Promise<void> {
  const signal = AbortSignal.any(signals.filter((each) => each !== undefined));
  await sleep(ms, undefined, { signal }).catch(() => signal.throwIfAborted());
}

/** Paces the attempts of one call, from its first failure until `retryForMs` later. */
export class Backoff {
  private failures = 0;
  private readonly giveUpAtMs: number;

  constructor(
    private readonly retryForMs: number,
    private readonly signals: (AbortSignal | undefined)[],
  ) {
    this.giveUpAtMs = performance.now() + retryForMs;
  }

  /** Resolves when it is time for another attempt, and rejects if there should be none. */
  async after(error: unknown): Promise<void> {
    for (const signal of this.signals) signal?.throwIfAborted();
    if (!isTransient(error)) throw error;
    const leftMs = this.giveUpAtMs - performance.now();
    if (leftMs <= 0) {
      throw new WeirError(error.code, `${error.message} (retried for ${this.retryForMs} ms)`, {
        cause: error,
      });
    }
    await pause(Math.min(pauseMs(this.failures++), leftMs), ...this.signals);
  }
}
