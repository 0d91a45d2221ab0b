import { WeirError } from "../errors.js";
import type * as pb from "../proto.js";
import type { Connection } from "../transport/connection.js";
import { inBatches } from "../transport/messages.js";
import { callAfterStop, sendAfterStop } from "./after-stop.js";
import type { Attempt } from "./attempt.js";
import type { WorkerSettings } from "./options.js";
import { Outbox, RESULTS_PER_REQUEST } from "./outbox.js";
import type { Parcel } from "./parcel.js";
import { type OpenCall, type StepCall, StepCalls } from "./step-calls.js";
import type { Stream } from "./stream.js";
import { Streams, type StreamsListener } from "./streams.js";

/** A result waits for others for this share of the time that its handler took, so that slow steps share their writes. */
const GATHER = { share: 0.01, mostMs: 10 };
const RETRY_AFTER_STOP_MS = 1000;

export interface SenderListener extends Omit<StreamsListener, "changed" | "replied"> {
  /** The attempts that the service has no result of. */
  held(): Iterable<Attempt>;
  /** How many tasks the worker wants to hold. */
  window(): number;
  /** Something was sent or acknowledged, or a stream has ended. */
  progressed(): void;
}

/** Gets a worker's news to the service, on whichever stream is open, and again until it is acknowledged. */
export class Sender {
  readonly streams: Streams;
  private readonly outbox = new Outbox();
  private readonly calls = new StepCalls();
  private sharedWindow: number | undefined;
  private flushAtMs = Infinity;
  private timer: NodeJS.Timeout | undefined;
  private stopped = false;
  private failingAfterStop = false;

  constructor(
    private readonly connection: Connection,
    private readonly settings: WorkerSettings,
    private readonly listener: SenderListener,
  ) {
    this.streams = new Streams(connection, settings, {
      ...listener,
      arrived: (attempts): void => {
        if (this.streams.uneven) this.sharedWindow = undefined;
        listener.arrived(attempts);
      },
      acknowledged: (parcel): void => {
        listener.acknowledged(parcel);
        listener.progressed();
      },
      replied: (reply) => this.calls.answer(reply),
      changed: (lost) => this.moveOn(lost),
    });
  }

  /** The service has the window, every cost, and all that was sent. */
  get settled(): boolean {
    const { all, open } = this.streams;
    const hasWindow = open.length === 0 || this.sharedWindow === this.listener.window();
    return hasWindow && !this.outbox.owesCosts && [...all].every((stream) => stream.settled);
  }

  result(attempt: Attempt): void {
    this.outbox.add("results", attempt);
    this.gather(attempt.beganAtMs && performance.now() - attempt.beganAtMs);
  }

  /** `tookMs` is how long the work took that the call tells of. */
  step(attempt: Attempt, call: StepCall, bytes: number, tookMs: number): Promise<pb.StepReply> {
    // A step's end carries the attempt's cost.
    if (call.action?.case === "end") this.outbox.dropCost(attempt);
    this.gather(tookMs);
    return this.calls.add(attempt, call, bytes);
  }

  heartbeat(attempt: Attempt): void {
    this.outbox.add("heartbeats", attempt);
    this.flushWithin(0);
  }

  starting(attempt: Attempt): void {
    this.outbox.add("starting", attempt);
    this.flushWithin(0);
  }

  cost(attempt: Attempt): void {
    this.outbox.addCost(attempt);
    this.flushWithin(attempt.costDueAtMs - performance.now());
  }

  /** Closes the streams. What comes later goes by the unary calls. */
  stop(): void {
    this.stopped = true;
    this.streams.close();
    this.flush();
  }

  /** Tells the service of a window that has changed, without hurrying anything else. */
  flushSlots(): void {
    if (this.listener.window() !== this.sharedWindow) this.flushWithin(0);
  }

  flushWithin(delayMs: number): void {
    const atMs = delayMs < 1 ? 0 : performance.now() + delayMs;
    if (atMs >= this.flushAtMs) return;
    this.flushAtMs = atMs;
    clearTimeout(this.timer);
    if (atMs === 0) setImmediate(() => this.flush());
    else this.timer = setTimeout(() => this.flush(), delayMs);
    if (this.failingAfterStop) this.timer?.unref();
  }

  flush(): void {
    this.flushAtMs = Infinity;
    clearTimeout(this.timer);
    const [fallback] = this.streams.open;
    if (this.stopped) {
      for (const [, parcel] of this.outbox.pack(() => undefined))
        this.sendAfterStop(parcel, sendAfterStop(this.connection, parcel), () => this.outbox.restore(parcel));
      for (const open of this.calls.takeUnsent()) {
        const answered = callAfterStop(this.connection, open.call).then((reply) => this.calls.answer(reply));
        this.sendAfterStop({}, answered, () => this.calls.resend(open));
      }
    } else if (!fallback) return;
    else this.sendOnStreams(fallback);
    if (this.outbox.owesCosts) this.flushWithin(Math.max(1, this.outbox.costDueAtMs - performance.now()));
    this.listener.progressed();
  }

  private gather(tookMs: number): void {
    this.flushWithin(Math.min(tookMs * GATHER.share, GATHER.mostMs));
  }

  private sendOnStreams(fallback: Stream): void {
    const window = this.listener.window();
    // The slots go first, so that a result does not make room for a task that is not wanted.
    for (const [stream, slots] of window === this.sharedWindow ? [] : this.streams.shares(window))
      if (slots !== stream.slots) stream.send({}, slots);
    this.sharedWindow = window;
    for (const [stream, parcel] of this.outbox.pack((attempt) => attempt.stream ?? fallback))
      stream.send(parcel);
    const byStream = new Map<Stream, OpenCall[]>();
    for (const open of this.calls.takeUnsent()) {
      open.stream = open.attempt.stream ?? fallback;
      if (!byStream.get(open.stream)?.push(open)) byStream.set(open.stream, [open]);
    }
    for (const [stream, calls] of byStream)
      for (const batch of inBatches(calls, ({ bytes }) => bytes, RESULTS_PER_REQUEST))
        stream.send(
          {},
          undefined,
          batch.map(({ call }) => call),
        );
  }

  /** Gives the attempts that have lost their stream to another, which learns of them from a heartbeat. */
  private moveOn(lost: readonly Parcel[]): void {
    for (const parcel of lost) this.outbox.restore(parcel);
    this.calls.resendUnlessOn(this.streams.open);
    const [least] = this.streams.open.toSorted((a, b) => a.held.size - b.held.size);
    for (const attempt of least ? this.listener.held() : []) {
      if (attempt.stream || attempt.result) continue;
      least?.hold(attempt);
      this.outbox.add("heartbeats", attempt);
    }
    this.sharedWindow = undefined;
    this.flushWithin(0);
    this.listener.progressed();
  }

  private sendAfterStop(parcel: Parcel, sending: Promise<void>, restore: () => void): void {
    sending.then(
      () => {
        this.failingAfterStop = false;
        this.listener.acknowledged(parcel);
      },
      (cause: unknown) => {
        if (!this.failingAfterStop && !parcel.heartbeats) {
          const message = "a stopped worker could not report what a handler did or cost";
          process.nextTick(this.settings.onError, new WeirError("unavailable", message, { cause }));
        }
        this.failingAfterStop ||= !parcel.heartbeats;
        if (this.connection.closed.aborted) return;
        restore();
        this.flushWithin(RETRY_AFTER_STOP_MS);
      },
    );
  }
}
