import type { MessageInitShape } from "@bufbuild/protobuf";
import { WeirError } from "../errors.js";
import * as pb from "../proto.js";
import type { Connection, Duplex } from "../transport/connection.js";
import { encode } from "../transport/messages.js";
import { Attempt } from "./attempt.js";
import { KeptStates } from "./kept-states.js";
import { fieldsOf, type Parcel } from "./parcel.js";
import type { StepCall } from "./step-calls.js";

const METHOD = pb.WorkerService.method.work;
/** The service speaks every 10 s. */
const SILENCE_MS = 35_000;
const LEAST_PATIENCE_MS = 1000;
/** How long a stream that is being closed waits for its acknowledgements, and then for its end. */
const CLOSING_MS = 2000;

export type Load = MessageInitShape<typeof pb.WorkerLoadSchema>;

export interface StreamListener {
  opened(stream: Stream): void;
  arrived(attempts: Attempt[]): void;
  stale(tokens: readonly string[]): void;
  acknowledged(parcel: Parcel): void;
  replied(reply: pb.StepReply): void;
  /** It takes no more requests, so the attempts that it holds need another stream. */
  retired(stream: Stream): void;
  ended(stream: Stream, unacknowledged: Parcel[], error: Error | undefined): void;
}

/** One call of `Work`. */
export class Stream {
  phase: "opening" | "open" | "retired" | "ended" = "opening";
  readonly held = new Set<Attempt>();
  /** As the service was last told. */
  slots = 0;
  private readonly call: Duplex;
  private readonly states = new KeptStates();
  private readonly unacknowledged = new Map<bigint, Parcel>();
  private lastId = 0n;
  private sending = true;
  /** These leave out the time in which the worker itself was blocked. */
  private silentMs = 0;
  private awaitedMs = 0;
  private retiredMs = 0;

  constructor(
    private readonly connection: Connection,
    addressIndex: number | undefined,
    first: { hello: MessageInitShape<typeof pb.WorkerHelloSchema>; load: Load },
    private readonly listener: StreamListener,
  ) {
    this.call = connection.duplex(METHOD, addressIndex, this.receive.bind(this), this.end.bind(this));
    this.call.write(encode(METHOD.input, first));
  }

  get settled(): boolean {
    return this.unacknowledged.size === 0;
  }

  hold(attempt: Attempt): void {
    this.held.add(attempt);
    attempt.stream = this;
  }

  send(parcel: Parcel, slots?: number, stepCalls?: StepCall[]): void {
    const id = ++this.lastId;
    this.slots = slots ?? this.slots;
    this.unacknowledged.set(id, parcel);
    this.call.write(encode(METHOD.input, { id, slots, stepCalls, ...fieldsOf(parcel) }));
  }

  sendLoad(load: Load): void {
    this.call.write(encode(METHOD.input, { load }));
  }

  /** Closes the stream once its requests are acknowledged. One that has yet to open has no slots, and so no tasks. */
  retire(): void {
    if (this.phase === "opening") this.call.abandon();
    if (this.phase !== "open") return;
    this.phase = "retired";
    this.listener.retired(this);
    this.closeIfSettled();
  }

  /** Lets time pass, and gives the stream up if it has been silent for too long. */
  pass(elapsedMs: number): void {
    this.silentMs += elapsedMs;
    if (this.phase === "opening" || !this.settled) this.awaitedMs += elapsedMs;
    if (this.phase === "retired") this.retiredMs += elapsedMs;
    if (this.retiredMs >= CLOSING_MS) this.close();
    if (this.retiredMs >= 2 * CLOSING_MS) this.call.abandon();
    if (
      this.silentMs >= SILENCE_MS ||
      (this.awaitedMs >= LEAST_PATIENCE_MS && this.awaitedMs >= this.patienceMs)
    )
      this.call.abandon(new WeirError("unavailable", `silent for ${Math.round(this.silentMs)} ms`));
  }

  /** Another stream must have time to keep the leases that this one holds. */
  private get patienceMs(): number {
    let patienceMs = this.connection.settings.attemptTimeoutMs;
    for (const { leaseMs } of this.held) patienceMs = Math.min(patienceMs, leaseMs / 2);
    return patienceMs;
  }

  private receive({
    tasks,
    staleTokens,
    ackedIds,
    forgetRunIds,
    closing,
    stepReplies,
  }: pb.WorkResponse): void {
    const { listener } = this;
    const nowMs = performance.now();
    this.silentMs = this.awaitedMs = 0;
    if (this.phase === "opening") {
      this.phase = "open";
      listener.opened(this);
    }
    const attempts = tasks.map((leased) => new Attempt(leased, this.states.take(leased), nowMs));
    for (const attempt of attempts) this.hold(attempt);
    if (attempts.length > 0) listener.arrived(attempts);
    if (staleTokens.length > 0) listener.stale(staleTokens);
    for (const id of ackedIds) {
      const parcel = this.unacknowledged.get(id);
      if (parcel && this.unacknowledged.delete(id)) listener.acknowledged(parcel);
    }
    for (const reply of stepReplies) listener.replied(reply);
    this.states.forget(forgetRunIds);
    if (closing) this.retire();
    this.closeIfSettled();
  }

  private closeIfSettled(): void {
    if (this.phase === "retired" && this.settled) this.close();
  }

  private close(): void {
    if (this.sending) this.call.end();
    this.sending = false;
  }

  private end(error?: Error): void {
    const unacknowledged = [...this.unacknowledged.values()];
    this.unacknowledged.clear();
    this.listener.ended(this, unacknowledged, error);
    this.phase = "ended";
  }
}
