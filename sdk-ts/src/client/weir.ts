import type { DescMessage, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import type { Definition, WorkflowRef } from "../builder/draft.js";
import { checkKeys, checkText } from "../checks.js";
import { invalid } from "../errors.js";
import * as pb from "../proto.js";
import { Connection } from "../transport/connection.js";
import type { ConnectionOptions } from "../transport/options.js";
import type { WorkerOptions } from "../worker/options.js";
import { Worker } from "../worker/worker.js";
import { Batcher } from "./batcher.js";
import { Dispatcher, type DispatchOptions, type FirstSignal } from "./dispatcher.js";
import { awaitEnd, HOLD, resultOf, runOf } from "./result.js";
import { callRpc, type Rpc, type RpcOptions, streamRpc } from "./rpc.js";
import { type CallOptions, type DispatchedRun, RunHandle } from "./run-handle.js";
import { encodeStatus, hasEnded, type RunInfo, type RunStatus, toRunInfo } from "./run-info.js";
import { watchForever } from "./watch.js";

const methods = pb.WorkflowService.method;

export interface RegisterOptions extends CallOptions {
  /** Unset: a new version becomes the default, and a known one changes nothing. */
  makeDefault?: boolean;
}

/** A run must match every filter that is set. */
interface RunFilter extends CallOptions {
  workflowName?: string;
  /** Any one of these. */
  statuses?: readonly RunStatus[];
  /** All of these. */
  labels?: Record<string, string>;
}

export interface ListOptions extends RunFilter {
  startedByRunId?: string;
  /** Only runs with a compensation that has failed for good. */
  compensationFailed?: boolean;
  pageSize?: number;
}

export interface WatchRunsOptions extends RunFilter {
  /** Resume after the update that had this cursor. */
  cursor?: string;
}

export interface RunsUpdate {
  /** Without their state. Empty in the first update, which says that the watch is open, and in heartbeats. */
  runs: RunInfo[];
  cursor: string;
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
    this.#dispatcher = new Dispatcher(this.#batcher, this.#connection.settings.traceparent);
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
    return this.#handleOf(await this.#dispatcher.dispatch(workflow, input, options));
  }

  /** Signals the run that holds the idempotency key, and starts it in the same commit if there is none. */
  async signalWithStart<State = Record<string, unknown>, Input = object>(
    workflow: Definition<Input, State> | WorkflowRef,
    input: NoInfer<Input>,
    first: FirstSignal,
    options: DispatchOptions & { idempotencyKey: string },
  ): Promise<DispatchedRun<State> & { readonly duplicateSignal: boolean }> {
    if (!first || !options?.idempotencyKey)
      throw invalid("signalWithStart needs a signal and an idempotencyKey");
    const response = await this.#dispatcher.dispatch(workflow, input, options, { first });
    return Object.assign(this.#handleOf<State>(response), { duplicateSignal: response.duplicateSignal });
  }

  /** Dispatches, and waits for the final state. A short run takes a single call. */
  async execute<State = Record<string, unknown>, Input = object>(
    workflow: Definition<Input, State> | WorkflowRef,
    input: NoInfer<Input>,
    options: DispatchOptions = {},
  ): Promise<State> {
    let run = runOf(await this.#dispatcher.dispatch(workflow, input, options, { wait: HOLD }));
    if (!hasEnded(run)) run = await awaitEnd(this.#batcher, { case: "runId", value: run.id }, options.signal);
    return resultOf(run) as State;
  }

  run<State = Record<string, unknown>>(id: string): RunHandle<State> {
    return new RunHandle(this.#connection, this.#batcher, { case: "runId", value: id });
  }

  runByKey<State = Record<string, unknown>>(idempotencyKey: string): RunHandle<State> {
    return new RunHandle(this.#connection, this.#batcher, {
      case: "idempotencyKey",
      value: checkText("idempotencyKey", idempotencyKey),
    });
  }

  /** Yields runs, newest first and without their state, fetching pages as they are needed. */
  async *list(options: ListOptions = {}): AsyncGenerator<RunInfo, void> {
    checkKeys("a list", options, [
      "workflowName",
      "statuses",
      "labels",
      "startedByRunId",
      "compensationFailed",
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

  /** Yields the runs that are dispatched or change status, each at least once, until you leave the loop. */
  async *watchRuns(options: WatchRunsOptions = {}): AsyncGenerator<RunsUpdate, void> {
    checkKeys("a watch of runs", options, ["workflowName", "statuses", "labels", "cursor", "signal"]);
    const { signal, statuses, ...filters } = options;
    const request = { ...filters, statuses: statuses?.map(encodeStatus) };
    for await (const { runs, cursor } of watchForever(this.#connection, request, signal)) {
      yield { runs: runs.map((run) => toRunInfo(run)), cursor };
    }
  }

  /** Calls any unary method of a service in "@weir/sdk/proto", such as `AdminService.method.setLimit`. */
  call<Input extends DescMessage, Output extends DescMessage>(
    method: Rpc<"unary", Input, Output>,
    request: MessageInitShape<Input>,
    options: RpcOptions = {},
  ): Promise<MessageShape<Output>> {
    return callRpc(this.#connection, method, request, options);
  }

  /** The same for a method that streams. It is retried only until its first message. */
  stream<Input extends DescMessage, Output extends DescMessage>(
    method: Rpc<"server_streaming", Input, Output>,
    request: MessageInitShape<Input>,
    options: RpcOptions = {},
  ): AsyncGenerator<MessageShape<Output>, void> {
    return streamRpc(this.#connection, method, request, options);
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

  #handleOf<State>(response: pb.DispatchResponse): DispatchedRun<State> {
    const { id } = runOf(response);
    return Object.assign(this.run<State>(id), { id, created: response.created, mismatch: response.mismatch });
  }
}
