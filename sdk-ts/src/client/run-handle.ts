import { timestampDate } from "@bufbuild/protobuf/wkt";
import { randomUUID } from "node:crypto";
import { Artifacts } from "../artifacts.js";
import { type Budget, encodeBudget } from "../budget.js";
import { checkInteger, checkKeys, checkText, ifSet } from "../checks.js";
import { toDuration } from "../duration.js";
import { invalid } from "../errors.js";
import { stringifyJson } from "../json.js";
import * as pb from "../proto.js";
import type { Connection } from "../transport/connection.js";
import type { Batcher } from "./batcher.js";
import { readToEnd, type StreamItem } from "./read-stream.js";
import { awaitEnd, resultOf, runOf } from "./result.js";
import { streamRpc } from "./rpc.js";
import { type RunInfo, toRunInfo } from "./run-info.js";
import { watchToEnd } from "./watch.js";

const methods = pb.WorkflowService.method;

export interface CallOptions {
  /** Stops waiting for the answer. It does not cancel the run, nor undo a call that was sent. */
  signal?: AbortSignal;
}

export interface SignalOptions extends CallOptions {
  /** The run takes each id once. */
  signalId?: string;
}

export interface WatchOptions extends CallOptions {
  /** Skip the events up to this one. */
  afterSequence?: number;
}

export interface HistoryOptions extends WatchOptions {
  pageSize?: number;
}

export interface AnswerOptions extends CallOptions {
  /** The gate that is meant. */
  step?: string;
  /** The visit that is meant, from `wait.visitId`. Defaults to the one that `status` or `watch` last gave. */
  visitId?: string;
  /** The run takes each id once. */
  answerId?: string;
}

export interface CancelOptions extends CallOptions {
  /** Cancel all its descendants too, even if this run has ended. */
  cascade?: boolean;
}

export interface RetryOptions extends CallOptions {
  /** The run takes each id once. */
  retryId?: string;
}

export interface StreamOptions extends CallOptions {
  /** Skip the items up to the one with this position. */
  afterPosition?: string;
}

export type RunRight = Lowercase<Exclude<keyof typeof pb.RunRight, "UNSPECIFIED">>;

export interface RunTokenOptions extends CallOptions {
  rights: readonly RunRight[];
  /** Defaults to 15 minutes, and may be a day at most. */
  lifetimeMs?: number;
}

/** What a signal or an answer returns. */
export interface Delivery<State> {
  /** The run already had this id, and nothing was stored. */
  duplicate: boolean;
  run: RunInfo<State>;
}

/** A status, with the events that led to it since the previous update. */
export type RunUpdate<State> = RunInfo<State> & { events: pb.RunEvent[] };

/** Names a run. Of its status, it keeps only the visit of a gate that the program has last seen. */
export class RunHandle<State = Record<string, unknown>> {
  readonly #connection: Connection;
  readonly #batcher: Batcher;
  readonly #run: pb.GetRunRequest["run"];
  #seenGate: { names: (string | undefined)[]; visitId: string } | undefined;

  constructor(connection: Connection, batcher: Batcher, run: pb.GetRunRequest["run"]) {
    this.#connection = connection;
    this.#batcher = batcher;
    this.#run = run;
  }

  /** Waits for the final state. Rejects with `RunFailedError` or `RunCancelledError`. */
  async result(options: CallOptions = {}): Promise<State> {
    return resultOf(await awaitEnd(this.#batcher, this.#run, signalOf(options))) as State;
  }

  async status(options: CallOptions = {}): Promise<RunInfo<State>> {
    return this.#show(runOf(await this.#batcher.call("getRun", { run: this.#run }, signalOf(options))));
  }

  /** Delivers a signal, now or when the run reaches a wait for it. */
  async signal(name: string, data: object = {}, options: SignalOptions = {}): Promise<Delivery<State>> {
    checkKeys("a signal", options, ["signalId", "signal"]);
    const request = {
      run: this.#run,
      name: checkText("a signal's name", name),
      payload: payloadOf(data),
      signalId: options.signalId || randomUUID(),
    };
    const response = await this.#batcher.call("signal", request, options.signal);
    return deliveryOf(response, options.signalId);
  }

  /** Answers the approval or the decision that the run is at. */
  approve(data: object = {}, options: AnswerOptions = {}): Promise<Delivery<State>> {
    return this.#answer(pb.GateAnswer.APPROVE, data, options);
  }

  /** Answers the decision that the run is at. */
  reject(data: object = {}, options: AnswerOptions = {}): Promise<Delivery<State>> {
    return this.#answer(pb.GateAnswer.REJECT, data, options);
  }

  /** Answers the input gate that the run is at. */
  provideInput(data: object, options: AnswerOptions = {}): Promise<Delivery<State>> {
    return this.#answer(pb.GateAnswer.INPUT, data, options);
  }

  /** Yields the status whenever it has changed, until the run has ended. */
  async *watch(options: WatchOptions = {}): AsyncGenerator<RunUpdate<State>, void> {
    let pages: pb.RunEvent[][] = [];
    for await (const { events, run } of this.#watch(options)) {
      pages.push(events);
      if (!run) continue;
      yield { ...this.#show(run), events: pages.flat() };
      pages = [];
    }
  }

  /** Yields the history event by event, until the run has ended. Unlike `watch`, never holds a long one whole. */
  async *events(options: WatchOptions = {}): AsyncGenerator<pb.RunEvent, void> {
    for await (const { events } of this.#watch(options)) yield* events;
  }

  /** Yields what the run's handlers write to its stream, until the run has ended. */
  stream<Chunk = unknown>(options: StreamOptions = {}): AsyncGenerator<StreamItem<Chunk>, void> {
    checkKeys("a stream", options, ["afterPosition", "signal"]);
    return readToEnd(
      this.#connection,
      this.#run,
      checkText("afterPosition", options.afterPosition) ?? "",
      options.signal,
    );
  }

  get artifacts(): Artifacts {
    return new Artifacts(this.#connection, this.#run);
  }

  /** Makes a short-lived token with which a browser can do this much with this run, and nothing else. */
  async createToken(options: RunTokenOptions): Promise<{ token: string; expireTime: Date }> {
    checkKeys("a run token", options, ["rights", "lifetimeMs", "signal"]);
    const lifetime = ifSet(options.lifetimeMs, (ms) => toDuration("lifetimeMs", ms));
    const request = { run: this.#run, rights: [options.rights].flat().map(encodeRight), lifetime };
    const { token, expireTime } = await this.#connection.call(
      methods.createRunToken,
      request,
      options.signal,
    );
    return { token, expireTime: ifSet(expireTime, timestampDate) ?? new Date() };
  }

  /** Yields the events so far, oldest first, fetching pages as they are needed. */
  async *history(options: HistoryOptions = {}): AsyncGenerator<pb.RunEvent, void> {
    checkKeys("a history", options, ["afterSequence", "pageSize", "signal"]);
    const pageSize = ifSet(options.pageSize, (size) => checkInteger("pageSize", size, 0, 2 ** 31 - 1));
    const request = { run: this.#run, afterSequence: sequenceOf(options), pageSize };
    for (;;) {
      const { events, more } = await this.#connection.call(methods.listEvents, request, options.signal);
      yield* events;
      if (!more) return;
      request.afterSequence = events.at(-1)?.sequence ?? request.afterSequence;
    }
  }

  /** The text of one JSON document with the run's definition, status, state and events. */
  async export(options: CallOptions = {}): Promise<string> {
    const once = { signal: signalOf(options), retry: false };
    // Pieces of two exports would not fit together, so an attempt that breaks off starts afresh.
    return this.#connection.retrying(async () => {
      let json = "";
      for await (const { jsonPiece } of streamRpc(
        this.#connection,
        methods.exportRun,
        { run: this.#run },
        once,
      )) {
        json += jsonPiece;
      }
      return json;
    }, once.signal);
  }

  /** Ends a live or failed run for good, after its compensations. */
  async cancel(reason = "", options: CancelOptions = {}): Promise<RunInfo<State>> {
    checkKeys("a cancellation", options, ["cascade", "signal"]);
    const request = {
      run: this.#run,
      reason: checkText("a cancellation's reason", reason),
      cascade: options.cascade,
    };
    return toRunInfo(runOf(await this.#connection.call(methods.cancelRun, request, options.signal)));
  }

  /** Resumes a failed run from the step that failed. */
  async retry(options: RetryOptions = {}): Promise<RunInfo<State>> {
    checkKeys("a retry", options, ["retryId", "signal"]);
    const request = { run: this.#run, retryId: options.retryId || randomUUID() };
    return toRunInfo(runOf(await this.#connection.call(methods.retryRun, request, options.signal)));
  }

  /** Holds a live run where it is. Tasks in flight finish, and signals are stored. */
  async pause(options: CallOptions = {}): Promise<RunInfo<State>> {
    return toRunInfo(
      runOf(await this.#connection.call(methods.pauseRun, { run: this.#run }, signalOf(options))),
    );
  }

  /** Lets a paused run go on. */
  async resume(options: CallOptions = {}): Promise<RunInfo<State>> {
    return toRunInfo(
      runOf(await this.#connection.call(methods.resumeRun, { run: this.#run }, signalOf(options))),
    );
  }

  /** Replaces these limits of a live or failed run, and keeps the others. */
  async setBudget(budget: Budget, options: CallOptions = {}): Promise<RunInfo<State>> {
    const request = { run: this.#run, budget: encodeBudget(budget) };
    return toRunInfo(runOf(await this.#connection.call(methods.setBudget, request, signalOf(options))));
  }

  /**
   * Only for the calls that a program makes in order to look. The status in the reply to an answer, a signal or
   * a retry may be at the next visit already, and mostly goes unread: an answer that is sent twice would pass it.
   */
  #show(run: pb.Run): RunInfo<State> {
    const visitId = run.wait?.visitId;
    this.#seenGate = visitId ? { names: [run.currentStep, run.wait?.name], visitId } : undefined;
    return toRunInfo(run);
  }

  async #answer(answer: pb.GateAnswer, data: object, options: AnswerOptions): Promise<Delivery<State>> {
    checkKeys("an answer", options, ["step", "visitId", "answerId", "signal"]);
    const { step, answerId, signal } = options;
    const seen = !step || this.#seenGate?.names.includes(step) ? this.#seenGate : undefined;
    const request = {
      run: this.#run,
      answer,
      step,
      visitId: options.visitId || seen?.visitId,
      payload: payloadOf(data),
      answerId: answerId || randomUUID(),
    };
    return deliveryOf(await this.#connection.call(methods.answerGate, request, signal), answerId);
  }

  #watch(options: WatchOptions): ReturnType<typeof watchToEnd> {
    checkKeys("a watch", options, ["afterSequence", "signal"]);
    return watchToEnd(this.#connection, this.#run, sequenceOf(options), options.signal);
  }
}

/** The handle that a dispatch returns. */
export type DispatchedRun<State = Record<string, unknown>> = RunHandle<State> & {
  readonly id: string;
  /** False when the idempotency key was already in use. */
  readonly created: boolean;
  /** The key's run was dispatched with another workflow name or input. */
  readonly mismatch: boolean;
};

export function payloadOf(data: object = {}): { case: "dataJson"; value: string } {
  return { case: "dataJson", value: stringifyJson(data, "data") };
}

function deliveryOf<State>(
  response: pb.SignalResponse | pb.AnswerGateResponse,
  givenId?: string,
): Delivery<State> {
  // Only an earlier attempt of this very call can have used a generated id.
  return { duplicate: response.duplicate && Boolean(givenId), run: toRunInfo(runOf(response)) };
}

function encodeRight(right: RunRight): pb.RunRight {
  const names = pb.RunRightSchema.values.map(({ localName }) => localName.toLowerCase());
  if (names.indexOf(right) > 0) return names.indexOf(right);
  throw invalid(`${JSON.stringify(right)} is not a right; there are ${names.slice(1).join(", ")}`);
}

function sequenceOf({ afterSequence = 0 }: WatchOptions): bigint {
  return BigInt(checkInteger("afterSequence", afterSequence, 0, Number.MAX_SAFE_INTEGER));
}

function signalOf(options: CallOptions): AbortSignal | undefined {
  checkKeys("this call", options, ["signal"]);
  return options.signal;
}
