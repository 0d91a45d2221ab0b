import { create } from "@bufbuild/protobuf";
import * as pb from "../proto.js";
import { pauseMs } from "../transport/backoff.js";
import type { Connection } from "../transport/connection.js";
import type { WorkerSettings } from "./options.js";
import type { Parcel } from "./parcel.js";
import { type Load, Stream, type StreamListener } from "./stream.js";

const STATE_CACHE_BYTES = 64 * 1024 * 1024;
/** A stream that lasted this long ended for a new reason, and not for the one that ended the last. */
const HEALTHY_AFTER_MS = 5000;

export interface StreamsListener extends Pick<
  StreamListener,
  "arrived" | "stale" | "acknowledged" | "replied"
> {
  load(): Load;
  /** A stream has opened, or can no longer be used. These parcels never got through. */
  changed(lost: readonly Parcel[]): void;
}

/** The place of one stream, and of each that replaces it. */
interface Line {
  readonly addressIndex: number | undefined;
  failures: number;
  reported: boolean;
  timer?: NodeJS.Timeout;
}

/** Keeps a worker's streams open through any outage, and shares its slots among them. */
export class Streams {
  /** Those that take requests. */
  open: Stream[] = [];
  readonly all = new Set<Stream>();
  private readonly lines: Line[];
  private readonly hello: pb.WorkerHello;
  private closed = false;

  constructor(
    private readonly connection: Connection,
    private readonly settings: WorkerSettings,
    private readonly listener: StreamsListener,
  ) {
    const addresses = connection.settings.addresses.length;
    const length = Math.min(addresses, settings.concurrency);
    this.lines = Array.from({ length }, (_, index) => ({
      addressIndex: length === addresses ? index : undefined,
      failures: 0,
      reported: false,
    }));
    this.hello = create(pb.WorkerHelloSchema, {
      workerId: settings.id,
      queue: settings.queue,
      handlers: [...settings.handlers.values()].map(({ name, costUnits = 0 }) => ({
        name,
        costUnits: BigInt(costUnits),
      })),
      stateCacheBytes: BigInt(Math.floor(STATE_CACHE_BYTES / length)),
    });
    for (const line of this.lines) this.connectAfter(line, 0);
  }

  /** One stream is full while another has room. */
  get uneven(): boolean {
    const full = this.open.filter(({ held, slots }) => held.size >= slots).length;
    return full > 0 && full < this.open.length;
  }

  /** Each stream gets the tasks that it holds and an equal part of the rest. What does not divide goes to the fullest. */
  shares(window: number): Map<Stream, number> {
    const streams = this.open.toSorted((a, b) => a.slots - a.held.size - (b.slots - b.held.size));
    const shares = new Map<Stream, number>();
    let left = window;
    let spare = Math.max(
      0,
      streams.reduce((rest, { held }) => rest - held.size, window),
    );
    for (const [index, stream] of streams.entries()) {
      const part = Math.ceil(spare / (streams.length - index));
      const share = Math.min(left, stream.held.size + part);
      shares.set(stream, share);
      spare -= part;
      left -= share;
    }
    return shares;
  }

  close(): void {
    this.closed = true;
    for (const { timer } of this.lines) clearTimeout(timer);
    for (const stream of this.all) stream.retire();
  }

  private connectAfter(line: Line, delayMs: number): void {
    if (!this.closed) line.timer = setTimeout(() => this.connect(line), delayMs);
  }

  private connect(line: Line): void {
    const { listener } = this;
    let openedAtMs = Infinity;
    const withdraw = (stream: Stream): void => {
      this.open = this.open.filter((each) => each !== stream);
      for (const attempt of stream.held) attempt.stream = undefined;
      stream.held.clear();
    };
    const own: StreamListener = {
      arrived: listener.arrived,
      stale: listener.stale,
      acknowledged: listener.acknowledged,
      replied: listener.replied,
      opened: (stream): void => {
        openedAtMs = performance.now();
        this.open.push(stream);
        listener.changed([]);
      },
      retired: (stream): void => {
        withdraw(stream);
        [line.failures, line.reported] = [0, false];
        this.connectAfter(line, 0);
        listener.changed([]);
      },
      ended: (stream, lost, error): void => {
        withdraw(stream);
        this.all.delete(stream);
        if (stream.phase !== "retired") this.failed(line, error, performance.now() - openedAtMs);
        listener.changed(lost);
      },
    };
    try {
      this.all.add(
        new Stream(this.connection, line.addressIndex, { hello: this.hello, load: listener.load() }, own),
      );
    } catch (error) {
      this.failed(line, error as Error, -Infinity);
    }
  }

  /** One stream that breaks off is no outage, as when its token has expired. The next one that fails shows one. */
  private failed(line: Line, error: Error | undefined, openForMs: number): void {
    if (this.closed) return;
    if (openForMs >= HEALTHY_AFTER_MS) [line.failures, line.reported] = [0, false];
    if (error && !line.reported && (openForMs < 0 || line.failures > 0)) {
      line.reported = true;
      process.nextTick(this.settings.onError, error);
    }
    this.connectAfter(line, pauseMs(line.failures++));
  }
}
