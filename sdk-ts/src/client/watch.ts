import type { Message } from "@bufbuild/protobuf";
import { WeirError } from "../errors.js";
import * as pb from "../proto.js";
import type { Backoff } from "../transport/backoff.js";
import type { Connection } from "../transport/connection.js";
import { streamRpc } from "./rpc.js";
import { hasEnded } from "./run-info.js";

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
  for (let ended = false; ;) {
    try {
      const request = { run: selector, afterSequence: eventSequence };
      for await (const { events, run } of streamRpc(connection, pb.WorkflowService.method.watchRun, request, {
        signal,
        retry: false,
      })) {
        signal?.throwIfAborted();
        backoff = undefined;
        eventSequence = events.at(-1)?.sequence ?? eventSequence;
        // Every new stream opens with the status, changed or not.
        const isNews = run !== undefined && (run.sequence > statusSequence || hasEnded(run));
        if (isNews) statusSequence = run.sequence;
        if (isNews || events.length > 0) yield { events, run: isNews ? run : undefined };
        // The service closes the stream next. Leaving first would reset it, and a burst of resets ends the connection.
        ended ||= run !== undefined && hasEnded(run);
      }
      if (ended) return;
      throw new WeirError("unavailable", "the stream closed before the run had ended");
    } catch (error) {
      if (ended) return;
      await (backoff ??= connection.backoff(signal)).after(error);
    }
  }
}

/** Every message of WatchRuns, over as many streams as it takes. Each stream resumes from the last cursor. */
export async function* watchForever(
  connection: Connection,
  request: Partial<Omit<pb.WatchRunsRequest, keyof Message>>,
  signal: AbortSignal | undefined,
): AsyncGenerator<pb.WatchRunsResponse, never> {
  let { cursor } = request;
  let backoff: Backoff | undefined;
  for (;;) {
    try {
      const method = pb.MonitorService.method.watchRuns;
      for await (const message of streamRpc(
        connection,
        method,
        { ...request, cursor },
        { signal, retry: false },
      )) {
        signal?.throwIfAborted();
        backoff = undefined;
        cursor = message.cursor || cursor;
        yield message;
      }
      throw new WeirError("unavailable", "the stream closed");
    } catch (error) {
      await (backoff ??= connection.backoff(signal)).after(error);
    }
  }
}
