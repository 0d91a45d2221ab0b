import { create } from "@bufbuild/protobuf";
import { timestampDate } from "@bufbuild/protobuf/wkt";
import { checkKeys, checkName, ifSet } from "./checks.js";
import { streamRpc } from "./client/rpc.js";
import { invalid } from "./errors.js";
import * as pb from "./proto.js";
import { Connection } from "./transport/connection.js";
import { encode } from "./transport/messages.js";

const methods = pb.WorkflowService.method;
const PIECE_BYTES = 256 * 1024;

export interface ArtifactInfo {
  name: string;
  sizeBytes: number;
  contentType: string;
  /** Of its bytes, in hex. */
  sha256: string;
  writeTime: Date | undefined;
}

export interface ArtifactOptions {
  signal?: AbortSignal;
}

export interface WriteArtifactOptions extends ArtifactOptions {
  /** Defaults to "text/plain; charset=utf-8" for a string, and else to "application/octet-stream". */
  contentType?: string;
}

export function toArtifactInfo({
  name,
  sizeBytes,
  contentType,
  sha256,
  writeTime,
}: pb.Artifact): ArtifactInfo {
  return {
    name,
    sizeBytes: Number(sizeBytes),
    contentType,
    sha256,
    writeTime: ifSet(writeTime, timestampDate),
  };
}

type Pieces = AsyncIterable<Uint8Array | string> | Iterable<Uint8Array | string>;

/** The named values of a run that are too large for its state. */
export class Artifacts {
  readonly #connection: Connection;
  readonly #run: pb.ArtifactRef["run"];

  constructor(connection: Connection, run: pb.ArtifactRef["run"]) {
    this.#connection = connection;
    this.#run = run;
  }

  /** Stores it whole or not at all, in place of any of its name. Data that is streamed is sent once, and not retried. */
  async write(
    name: string,
    data: Uint8Array | string | AsyncIterable<Uint8Array | string>,
    options: WriteArtifactOptions = {},
  ): Promise<ArtifactInfo> {
    checkKeys("an artifact", options, ["contentType", "signal"]);
    const isWhole = typeof data === "string" || ArrayBuffer.isView(data);
    if (!isWhole && !(Symbol.asyncIterator in Object(data)))
      throw invalid("an artifact must be a string, a Uint8Array or a stream of those");
    const { contentType = typeof data === "string" ? "text/plain; charset=utf-8" : "", signal } = options;
    const first = { artifact: this.#ref(name), contentType };
    const attempt = (): Promise<pb.WriteArtifactResponse> =>
      this.#connection.upload(methods.writeArtifact, requestsOf(first, isWhole ? [data] : data), {
        signal,
        timeoutMs: Infinity,
      });
    const { artifact = create(pb.ArtifactSchema) } = await (isWhole
      ? this.#connection.retrying(attempt, signal)
      : attempt());
    return toArtifactInfo(artifact);
  }

  /** The run's artifact of this name, or else that of its nearest ancestor that has one. */
  read(name: string, options: ArtifactOptions = {}): Promise<Buffer> {
    // Pieces of two reads might be of two versions, so an attempt that breaks off starts afresh.
    return this.#connection.retrying(async () => {
      const pieces: Uint8Array[] = [];
      for await (const piece of this.#pieces(name, options, false)) pieces.push(piece);
      return Buffer.concat(pieces);
    }, options.signal);
  }

  /** The same, piece by piece. It throws if the read breaks off. */
  stream(name: string, options: ArtifactOptions = {}): AsyncGenerator<Uint8Array, void> {
    return this.#pieces(name, options, true);
  }

  async *#pieces(name: string, options: ArtifactOptions, retry: boolean): AsyncGenerator<Uint8Array, void> {
    checkKeys("a read of an artifact", options, ["signal"]);
    const request = { artifact: this.#ref(name) };
    for await (const { data } of streamRpc(this.#connection, methods.readArtifact, request, {
      ...options,
      retry,
    }))
      if (data.length > 0) yield data;
  }

  #ref(name: string): pb.ArtifactRef {
    return create(pb.ArtifactRefSchema, { run: this.#run, name: checkName("an artifact's name", name) });
  }
}

async function* requestsOf(
  first: Pick<pb.WriteArtifactRequest, "artifact" | "contentType">,
  pieces: Pieces,
): AsyncGenerator<Uint8Array> {
  const { input } = methods.writeArtifact;
  yield encode(input, first);
  for await (const piece of pieces) {
    if (typeof piece !== "string" && !ArrayBuffer.isView(piece))
      throw invalid("an artifact's stream must yield strings or bytes");
    const bytes =
      typeof piece === "string"
        ? Buffer.from(piece)
        : new Uint8Array(piece.buffer, piece.byteOffset, piece.byteLength);
    for (let from = 0; from < bytes.length; from += PIECE_BYTES)
      yield encode(input, { data: bytes.subarray(from, from + PIECE_BYTES) });
  }
  yield encode(input, { last: true });
}
