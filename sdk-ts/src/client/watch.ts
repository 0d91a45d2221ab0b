import { WeirError } from "../errors.js";
import * as pb from "../proto.js";
import type { Backoff } from "../transport/backoff.js";
import type { Connection } from "../transport/connection.js";
import { encode } from "../transport/messages.js";
import { hasEnded } from "./run-info.js";

/** One stream, with no retries. */
export function watchOnce(
  connection: Connection,
  run: pb.WatchRunRequest["run"],
  afterSequence: bigint,
  signal: AbortSignal | undefined,
): AsyncGenerator<pb.WatchRunResponse, void> {
  const request = encode(pb.WatchRunRequestSchema, { run, afterSequence });
  const options = { timeoutMs: Infinity, silenceMs: connection.settings.watchSilenceMs, signal };
  return connection.stream(pb.WorkflowService.method.watchRun, request, options);
}

/** Each event once and in order, and each status once, over as many streams as it takes the run to end. */
export async function* watchToEnd(
  connection: Connection,
  selector: pb.WatchRunRequest["run"],
  afterSequence: bigint,
  signal: AbortSignal | undefined,
): AsyncGenerator<{ events: pb.RunEvent[]; run: pb.Run | undefined }, void> {
  let eventSequence = afterSequence;
  let statusSequence = -1n;
  let backoff: Backoff | undefined;
  for (;;) {
    try {
      for await (const { events, run } of watchOnce(connection, selector, eventSequence, signal)) {
        signal?.throwIfAborted();
        backoff = undefined;
        eventSequence = events.at(-1)?.sequence ?? eventSequence;
        // Every new stream opens with the status, changed or not.
        const isNews = run !== undefined && (run.sequence > statusSequence || hasEnded(run));
        if (isNews) statusSequence = run.sequence;
        if (isNews || events.length > 0) yield { events, run: isNews ? run : undefined };
        if (run && hasEnded(run)) return;
      }
      throw new WeirError("unavailable", "the stream closed before the run had ended");
    } catch (error) {
      await (backoff ??= connection.backoff(signal)).after(error);
    }
  }
}
