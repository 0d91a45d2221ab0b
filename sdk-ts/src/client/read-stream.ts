import { WeirError } from "../errors.js";
import { parseJson } from "../json.js";
import * as pb from "../proto.js";
import { Backoff } from "../transport/backoff.js";
import { Connection } from "../transport/connection.js";
import { streamRpc } from "./rpc.js";

/** A chunk of a run's stream, or the news that the chunks of a part no longer count. */
export type StreamItem<Chunk = unknown> = {
  /** Give it as `afterPosition` to go on from here. */
  readonly position: string;
  /** Chunks that are retracted together share this number. */
  readonly part: number;
} & (
  | { readonly retracted: false; readonly chunk: Chunk }
  | { readonly retracted: true; readonly chunk?: undefined }
);

/** Each item once and in order, over as many calls as it takes the run to end. */
export async function* readToEnd<Chunk>(
  connection: Connection,
  run: pb.ReadStreamRequest["run"],
  from: string,
  signal: AbortSignal | undefined,
): AsyncGenerator<StreamItem<Chunk>, void> {
  let afterPosition = from;
  let backoff: Backoff | undefined;
  for (let ended = false; ;) {
    try {
      const method = pb.WorkflowService.method.readStream;
      for await (const { items, endStatus } of streamRpc(
        connection,
        method,
        { run, afterPosition },
        { signal, retry: false },
      )) {
        backoff = undefined;
        ended ||= endStatus !== pb.RunStatus.UNSPECIFIED;
        for (const { position, part, retracted, chunkJson } of items) {
          signal?.throwIfAborted();
          afterPosition = position;
          yield retracted
            ? { position, part, retracted }
            : { position, part, retracted, chunk: parseJson(chunkJson) as Chunk };
        }
      }
      if (ended) return;
      throw new WeirError("unavailable", "the stream closed before the run had ended");
    } catch (error) {
      if (ended) return;
      await (backoff ??= connection.backoff(signal)).after(error);
    }
  }
}
