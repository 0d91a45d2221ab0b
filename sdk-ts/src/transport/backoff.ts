import { setTimeout as sleep } from "node:timers/promises";
import { hasCode, WeirError } from "../errors.js";
import { isTransient } from "./call-error.js";
import type { Settings } from "./options.js";

const FIRST_PAUSE_MS = 50;
const MAX_PAUSE_MS = 2000;

/** The service takes a JWT for 2 s past its expiry, so a new one that fails sooner than this was never valid. */
const MIN_TOKEN_LIFE_MS = 1000;

/** When grpc-js looks a name up again, it forgets why the last connection failed. */
const CAUSE_FORGOTTEN = /Last error: null/;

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
  private giveUpAtMs: number | undefined;
  private tokenRenewedAtMs = -Infinity;
  private lastExplained: WeirError | undefined;

  constructor(
    private readonly settings: Pick<Settings, "retryForMs" | "renewsToken">,
    private readonly signals: (AbortSignal | undefined)[],
  ) {}

  /** Resolves when it is time for another attempt, and rejects if there should be none. */
  async after(error: unknown): Promise<void> {
    for (const signal of this.signals) signal?.throwIfAborted();
    const { retryForMs, renewsToken } = this.settings;
    const nowMs = performance.now();
    if (
      renewsToken &&
      hasCode(error, "unauthenticated") &&
      nowMs - this.tokenRenewedAtMs >= MIN_TOKEN_LIFE_MS
    ) {
      // The token may have expired while the call was held. The service did answer, so any outage is over.
      this.tokenRenewedAtMs = nowMs;
      this.giveUpAtMs = undefined;
      return;
    }
    if (!isTransient(error)) throw error;
    if (!CAUSE_FORGOTTEN.test(error.message)) this.lastExplained = error;
    const leftMs = (this.giveUpAtMs ??= nowMs + retryForMs) - nowMs;
    if (leftMs <= 0) {
      const cause = this.lastExplained ?? error;
      throw new WeirError(cause.code, `${cause.message} (retried for ${retryForMs} ms)`, { cause });
    }
    await pause(Math.min(pauseMs(this.failures++), leftMs), ...this.signals);
  }
}
