import type { Definition, WorkflowRef } from "../builder/draft.js";
import { checkKeys } from "../checks.js";
import * as pb from "../proto.js";
import { Connection } from "../transport/connection.js";
import type { ConnectionOptions } from "../transport/options.js";
import type { WorkerOptions } from "../worker/options.js";
import { Worker } from "../worker/worker.js";
import { Batcher } from "./batcher.js";
import { Dispatcher, type DispatchOptions } from "./dispatcher.js";
import { awaitEnd, HOLD, resultOf, runOf } from "./result.js";
import { type CallOptions, type DispatchedRun, RunHandle } from "./run-handle.js";
import { encodeStatus, hasEnded, type RunInfo, type RunStatus, toRunInfo } from "./run-info.js";

const methods = pb.WorkflowService.method;

export interface RegisterOptions extends CallOptions {
  /** Unset: a new version becomes the default, and a known one changes nothing. */
  makeDefault?: boolean;
}

/** A run must match every filter that is set. */
export interface ListOptions extends CallOptions {
  workflowName?: string;
  /** Any one of these. */
  statuses?: readonly RunStatus[];
  /** All of these. */
  labels?: Record<string, string>;
  startedByRunId?: string;
  pageSize?: number;
}

/** A client of the service. It connects on first use; share one per process and namespace. */
export class Weir {
  readonly #connection: Connection;
  readonly #batcher: Batcher;
  readonly #dispatcher: Dispatcher;
  readonly #workers = new Set<Worker>();

  constructor(options: ConnectionOptions = {}) {
    this.#connection = new Connection(options);
    this.#batcher = new Batcher(this.#connection);
    this.#dispatcher = new Dispatcher(this.#batcher);
  }

  /** Stores a definition, so that others can dispatch it by name. */
  async register(workflow: Definition, options: RegisterOptions = {}): Promise<{ definitionHash: string }> {
    checkKeys("a registration", options, ["makeDefault", "signal"]);
    const request = { definition: workflow.definition, makeDefault: options.makeDefault };
    const { definitionHash } = await this.#connection.call(methods.registerWorkflow, request, options.signal);
    return { definitionHash };
  }

  /** Starts a run, or finds the one that holds the idempotency key. */
  async dispatch<State = Record<string, unknown>, Input = object>(
    workflow: Definition<Input, State> | WorkflowRef,
    input: NoInfer<Input>,
    options: DispatchOptions = {},
  ): Promise<DispatchedRun<State>> {
    const response = await this.#dispatcher.dispatch(workflow, input, options);
    const { id } = runOf(response);
    return Object.assign(this.run<State>(id), { id, created: response.created, mismatch: response.mismatch });
  }

  /** Dispatches, and waits for the final state. A short run takes a single call. */
  async execute<State = Record<string, unknown>, Input = object>(
    workflow: Definition<Input, State> | WorkflowRef,
    input: NoInfer<Input>,
    options: DispatchOptions = {},
  ): Promise<State> {
    let run = runOf(await this.#dispatcher.dispatch(workflow, input, options, HOLD));
    if (!hasEnded(run)) run = await awaitEnd(this.#batcher, { case: "runId", value: run.id }, options.signal);
    return resultOf(run) as State;
  }

  run<State = Record<string, unknown>>(id: string): RunHandle<State> {
    return new RunHandle(this.#connection, this.#batcher, { case: "runId", value: id });
  }

  runByKey<State = Record<string, unknown>>(idempotencyKey: string): RunHandle<State> {
    return new RunHandle(this.#connection, this.#batcher, { case: "idempotencyKey", value: idempotencyKey });
  }

  /** Yields runs, newest first and without their state, fetching pages as they are needed. */
  async *list(options: ListOptions = {}): AsyncGenerator<RunInfo, void> {
    checkKeys("a list", options, [
      "workflowName",
      "statuses",
      "labels",
      "startedByRunId",
      "pageSize",
      "signal",
    ]);
    const { signal, statuses, ...filters } = options;
    const request = { ...filters, statuses: statuses?.map(encodeStatus), pageToken: "" };
    do {
      const page = await this.#connection.call(methods.listRuns, request, signal);
      for (const run of page.runs) yield toRunInfo(run);
      request.pageToken = page.nextPageToken;
    } while (request.pageToken);
  }

  /** Starts a worker. It keeps the process alive until it is stopped. */
  worker(options: WorkerOptions): Worker {
    this.#connection.closed.throwIfAborted();
    const worker: Worker = new Worker(this.#connection, options, () => this.#workers.delete(worker));
    this.#workers.add(worker);
    return worker;
  }

  /** Drains this client's workers, then rejects the calls that are still open with the code "cancelled". */
  async close(): Promise<void> {
    while (this.#workers.size > 0) await Promise.all([...this.#workers].map((worker) => worker.stop()));
    this.#connection.close();
  }
}
