import { setMaxListeners } from "node:events";
import {
  create,
  type DescMessage,
  type DescMethod,
  type MessageInitShape,
  type MessageShape,
} from "@bufbuild/protobuf";
import { toDuration } from "../duration.js";
import { hasCode } from "../errors.js";
import * as pb from "../proto.js";
import { pause, pauseMs } from "../transport/backoff.js";
import type { Connection } from "../transport/connection.js";
import { encode } from "../transport/messages.js";
import type { WorkerSettings } from "./options.js";

const methods = pb.WorkerService.method;

export type Result = MessageInitShape<typeof pb.TaskResultSchema>;

/** A worker's calls. None of them rejects: a worker outlives any outage. */
export class WorkerCalls {
  private readonly ended = new AbortController();
  private readonly handlers: pb.Handler[];
  private readonly failing = new Set<string>();

  constructor(
    private readonly connection: Connection,
    private readonly settings: WorkerSettings,
  ) {
    this.handlers = [...settings.handlers.values()].map(({ name, costUnits = 0 }) =>
      create(pb.HandlerSchema, { name, costUnits: BigInt(costUnits) }),
    );
    setMaxListeners(0, this.ended.signal);
  }

  /** Undefined if the call failed. */
  poll(maxTasks: number): Promise<pb.LeasedTask[] | undefined> {
    const { pollWaitMs } = this.settings;
    const request = { ...this.pollRequest(maxTasks), wait: toDuration("pollWaitMs", pollWaitMs) };
    return this.attempt(
      methods.pollTasks,
      request,
      pollWaitMs + this.connection.settings.attemptTimeoutMs,
    ).then(
      (response) => response.tasks,
      () => undefined,
    );
  }

  /** The stale tokens, or undefined if the call failed. An answer later than `usefulForMs` is not awaited. */
  heartbeat(tokens: string[], usefulForMs: number): Promise<string[] | undefined> {
    const timeoutMs = Math.min(usefulForMs, this.connection.settings.attemptTimeoutMs);
    return this.attempt(methods.heartbeat, { tokens }, timeoutMs).then(
      (response) => response.staleTokens,
      () => undefined,
    );
  }

  /** The same for a heartbeat that carries costs. It outlives the worker, as a handler may. */
  sendCosts(
    costs: MessageInitShape<typeof pb.TaskCostSchema>[],
    tokens: string[],
  ): Promise<string[] | undefined> {
    return this.attempt(methods.heartbeat, { costs, tokens }, undefined, this.connection.closed).then(
      (response) => response.staleTokens,
      (error) => (hasCode(error, "invalid_argument") ? [] : undefined),
    );
  }

  /** Repeats the report until it is accepted, and returns the follow-up tasks. */
  async report(results: Result[], wantedTasks: () => number): Promise<pb.LeasedTask[]> {
    for (let failures = 0; !this.ended.signal.aborted; failures++) {
      const maxTasks = wantedTasks();
      const next = maxTasks > 0 ? this.pollRequest(maxTasks) : undefined;
      try {
        return (await this.attempt(methods.reportTasks, { results, next })).tasks;
      } catch (error) {
        if (hasCode(error, "invalid_argument")) break;
        await pause(pauseMs(failures), this.ended.signal).catch(() => {});
      }
    }
    return [];
  }

  /** Gives up the calls that are still open. */
  end(): void {
    this.ended.abort();
  }

  private pollRequest(
    maxTasks: number,
  ): Pick<pb.PollTasksRequest, "workerId" | "queue" | "handlers" | "maxTasks"> {
    return { workerId: this.settings.id, queue: this.settings.queue, handlers: this.handlers, maxTasks };
  }

  private async attempt<Input extends DescMessage, Output extends DescMessage>(
    method: Pick<DescMethod, "parent" | "name"> & { input: Input; output: Output },
    init: MessageInitShape<Input>,
    timeoutMs?: number,
    signal = this.ended.signal,
  ): Promise<MessageShape<Output>> {
    try {
      const response = await this.connection.unary(method, encode(method.input, init), { timeoutMs, signal });
      this.failing.delete(method.name);
      return response;
    } catch (error) {
      if (!signal.aborted && !this.failing.has(method.name)) {
        this.failing.add(method.name);
        // Outside this promise, so that a listener that throws is not mistaken for a failed call.
        process.nextTick(this.settings.onError, error);
      }
      throw error;
    }
  }
}
