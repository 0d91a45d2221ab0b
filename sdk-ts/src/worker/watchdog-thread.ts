import type { OutgoingHttpHeaders, SecureClientSessionOptions } from "node:http2";

/** The memory that the two threads share, and all else that the watchdog needs. */
export interface WatchdogData {
  /** The count of the main thread's ticks, and the shortest lease that it has seen, in ms. */
  readonly signs: Int32Array;
  /** Rows of `rowBytes`: the length of a token, or 0, and then the token. */
  readonly table: Uint8Array;
  readonly rowBytes: number;
  readonly origins: readonly string[];
  readonly tls: SecureClientSessionOptions;
}

/**
 * Sends heartbeats while a handler blocks the main thread. Its source is the whole program of a thread, so that it works
 * in a bundle too. It can therefore use nothing from outside itself, and no gRPC library.
 */
export function watchOver(): void {
  const LONGEST_BLOCK_MS = 600_000;
  const EVERY_MS = 100;
  const TOKENS_PER_CALL = 1000;
  const { connect } = process.getBuiltinModule("node:http2");
  const { writeSync } = process.getBuiltinModule("node:fs");
  const threads = process.getBuiltinModule("node:worker_threads");
  const { signs, table, rowBytes, origins, tls } = threads.workerData as WatchdogData;
  let headers: OutgoingHttpHeaders = {};
  let [ticks, tickedAtMs, beatAtMs, warnedAtMs, nowMs] = [0, 0, 0, 0, 0];
  threads.parentPort?.on("message", (latest: OutgoingHttpHeaders) => (headers = latest));

  setInterval(() => {
    // It counts its own turns, so that a process which was suspended as a whole is not taken for blocked.
    nowMs += EVERY_MS;
    if (Atomics.load(signs, 0) !== ticks) [ticks, tickedAtMs] = [Atomics.load(signs, 0), nowMs];
    const blockedMs = nowMs - tickedAtMs;
    const isDue = nowMs - Math.max(tickedAtMs, beatAtMs) >= Math.max(200, Atomics.load(signs, 1) / 6);
    if (!isDue) return;
    beatAtMs = nowMs;
    if (blockedMs >= 5000 && (warnedAtMs < tickedAtMs || nowMs - warnedAtMs >= 60_000)) {
      warnedAtMs = nowMs;
      writeSync(2, `weir worker: the event loop has been blocked for ${Math.round(blockedMs / 1000)} s\n`);
    }
    // A row is the value of a protobuf field as it stands. This tag makes it one of a HeartbeatRequest's tokens.
    const fields: Buffer[] = [];
    for (let at = 0; at < table.length && blockedMs < LONGEST_BLOCK_MS; at += rowBytes)
      if (table[at]) fields.push(Buffer.from([0x0a, ...table.subarray(at, at + 1 + (table[at] ?? 0))]));
    for (const origin of fields.length > 0 ? origins : []) {
      const session = connect(origin, tls).on("error", () => undefined);
      for (let from = 0; from < fields.length; from += TOKENS_PER_CALL) {
        const frame = Buffer.concat([Buffer.alloc(5), ...fields.slice(from, from + TOKENS_PER_CALL)]);
        frame.writeUInt32BE(frame.length - 5, 1);
        session
          .request(headers)
          .on("error", () => undefined)
          .resume()
          .end(frame);
      }
      setTimeout(() => session.destroy(), 5000);
    }
  }, EVERY_MS);
}
