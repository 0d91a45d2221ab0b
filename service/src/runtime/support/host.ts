import { randomUUID } from "node:crypto";

/** All that the runtime takes from its process, so that a simulation can stand in for it. */
export interface Host {
  /** Never jumps, and has no fixed start. */
  monotonicMs(): number;
  /** Returns a function that cancels the timer. */
  setTimer(delayMs: number, callback: () => void): () => void;
  /** Calls back once the input that has already arrived is handled. */
  defer(callback: () => void): void;
  randomHex(length: number): string;
}

export const nodeHost: Host = {
  monotonicMs: () => performance.now(),
  setTimer(delayMs, callback) {
    const timer = setTimeout(callback, delayMs);
    return () => {
      clearTimeout(timer);
    };
  },
  defer: (callback) => setImmediate(callback),
  randomHex(length) {
    // randomUUID draws on a pool, which makes it far cheaper than randomBytes. Its last 12 digits are all random.
    let hex = "";
    while (hex.length < length) hex += randomUUID().slice(-12);
    return hex.slice(0, length);
  },
};

export function sleep(host: Host, delayMs: number): Promise<void> {
  return new Promise((resolve) => host.setTimer(delayMs, resolve));
}
