import { MessageInitShape } from "@bufbuild/protobuf";
import { invalid } from "../../errors.js";
import { stringifyJson } from "../../json.js";
import type * as pb from "../../proto.js";

const MAX_CHUNK_BYTES = 256 * 1024;
/** As much as a whole stream may take. */
const MAX_UNSENT_BYTES = 64 * 1024 * 1024;
const WRITE_BYTES = 1024 * 1024;
/** Each write is a commit, so the chunks of this long share one. */
const WRITE_EVERY_MS = 40;

interface Chunk {
  readonly key: string;
  readonly json: string;
  readonly bytes: number;
}

/** Sends an attempt's chunks in order, one write at a time. */
export class Chunks {
  private readonly unsent: Chunk[] = [];
  private unsentBytes = 0;
  private offset = 0;
  private sentAtMs = -Infinity;
  private timer: NodeJS.Timeout | undefined;
  private sending: Promise<void> | undefined;

  /** `send` never rejects. */
  constructor(
    private readonly send: (
      write: MessageInitShape<typeof pb.StreamWriteSchema>,
      bytes: number,
    ) => Promise<unknown>,
  ) {}

  write(key: string, chunk: unknown): void {
    const json = stringifyJson(chunk, "a chunk");
    const bytes = Buffer.byteLength(json);
    if (bytes > MAX_CHUNK_BYTES)
      throw invalid(`a chunk takes ${bytes} bytes, and may take ${MAX_CHUNK_BYTES} at most`);
    if (this.unsentBytes > MAX_UNSENT_BYTES)
      throw invalid(`a stream may take ${MAX_UNSENT_BYTES} bytes at most`);
    this.unsent.push({ key, json, bytes: bytes + 16 });
    this.unsentBytes += bytes + 16;
    this.schedule();
  }

  /** Resolves once all that has been written so far is stored. */
  async flush(): Promise<void> {
    for (const total = this.offset + this.unsent.length; this.sending ?? this.offset < total;) {
      const isLast = this.offset >= total;
      await (this.sending ?? this.sendSome());
      if (isLast) return;
    }
  }

  private schedule(): void {
    if (this.sending || this.timer || this.unsent.length === 0) return;
    this.timer = setTimeout(
      () => void this.sendSome(),
      Math.max(1, Math.ceil(this.sentAtMs + WRITE_EVERY_MS - performance.now())),
    );
  }

  private sendSome(): Promise<void> {
    clearTimeout(this.timer);
    this.timer = undefined;
    this.sentAtMs = performance.now();
    const groups: { key: string; chunksJson: string[] }[] = [];
    let [count, bytes] = [0, 0];
    for (const { key, json, bytes: own } of this.unsent) {
      if (bytes >= WRITE_BYTES) break;
      if (groups.at(-1)?.key !== key) {
        groups.push({ key, chunksJson: [] });
        bytes += Buffer.byteLength(key);
      }
      groups.at(-1)?.chunksJson.push(json);
      [count, bytes, this.unsentBytes] = [count + 1, bytes + own, this.unsentBytes - own];
    }
    const offset = BigInt(this.offset);
    this.unsent.splice(0, count);
    this.offset += count;
    return (this.sending = this.send({ offset, groups }, bytes).then(() => {
      this.sending = undefined;
      this.schedule();
    }));
  }
}
