import { randomUUID } from "node:crypto";
import { type Budget, encodeBudget } from "../budget.js";
import { checkInteger, checkKeys } from "../checks.js";
import { stringifyJson } from "../json.js";
import * as pb from "../proto.js";
import type { Connection } from "../transport/connection.js";
import type { Batcher } from "./batcher.js";
import { awaitEnd, resultOf, runOf } from "./result.js";
import { retryRun } from "./retry-run.js";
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

/** A status, with the events that led to it since the previous update. */
export type RunUpdate<State> = RunInfo<State> & { events: pb.RunEvent[] };

/** Names a run, and keeps nothing of its status. */
export class RunHandle<State = Record<string, unknown>> {
  readonly #connection: Connection;
  readonly #batcher: Batcher;
  readonly #run: pb.GetRunRequest["run"];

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
    return toRunInfo(await this.#get(options));
  }

  /** Delivers a signal, now or when the run reaches a wait for it. */
  async signal(
    name: string,
    data: object = {},
    options: SignalOptions = {},
  ): Promise<{ duplicate: boolean; run: RunInfo<State> }> {
    checkKeys("a signal", options, ["signalId", "signal"]);
    const payload = { case: "dataJson", value: stringifyJson(data, "data") } as const;
    const request = { run: this.#run, name, payload, signalId: options.signalId || randomUUID() };
    const response = await this.#batcher.call("signal", request, options.signal);
    // Only an earlier attempt of this very call can have used a generated id.
    return { duplicate: response.duplicate && Boolean(options.signalId), run: toRunInfo(runOf(response)) };
  }

  /** Yields the status whenever it has changed, until the run has ended. */
  async *watch(options: WatchOptions = {}): AsyncGenerator<RunUpdate<State>, void> {
    let pages: pb.RunEvent[][] = [];
    for await (const { events, run } of this.#watch(options)) {
      pages.push(events);
      if (!run) continue;
      yield { ...toRunInfo<State>(run), events: pages.flat() };
      pages = [];
    }
  }

  /** Yields the history event by event, until the run has ended. Unlike `watch`, never holds a long one whole. */
  async *events(options: WatchOptions = {}): AsyncGenerator<pb.RunEvent, void> {
    for await (const { events } of this.#watch(options)) yield* events;
  }

  /** Ends a live or failed run for good. */
  async cancel(reason = "", options: CallOptions = {}): Promise<RunInfo<State>> {
    const request = { run: this.#run, reason };
    return toRunInfo(runOf(await this.#connection.call(methods.cancelRun, request, signalOf(options))));
  }

  /** Resumes a failed run from the step that failed. */
  async retry(options: CallOptions = {}): Promise<RunInfo<State>> {
    return toRunInfo(await retryRun(this.#connection, await this.#get(options), options.signal));
  }

  /** Replaces these limits of a live or failed run, and keeps the others. */
  async setBudget(budget: Budget, options: CallOptions = {}): Promise<RunInfo<State>> {
    const request = { run: this.#run, budget: encodeBudget(budget) };
    return toRunInfo(runOf(await this.#connection.call(methods.setBudget, request, signalOf(options))));
  }

  async #get(options: CallOptions): Promise<pb.Run> {
    return runOf(await this.#batcher.call("getRun", { run: this.#run }, signalOf(options)));
  }

  #watch(options: WatchOptions): ReturnType<typeof watchToEnd> {
    checkKeys("a watch", options, ["afterSequence", "signal"]);
    const after = checkInteger("afterSequence", options.afterSequence ?? 0, 0, Number.MAX_SAFE_INTEGER);
    return watchToEnd(this.#connection, this.#run, BigInt(after), options.signal);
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

function signalOf(options: CallOptions): AbortSignal | undefined {
  checkKeys("this call", options, ["signal"]);
  return options.signal;
}
