import { durationMs } from "@bufbuild/protobuf/wkt";
import { checkCost } from "../checks.js";
import { WeirError } from "../errors.js";
import type { Task } from "../handler.js";
import { parseJson } from "../json.js";
import type * as pb from "../proto.js";
import { toUndo, type Undo } from "../undo.js";
import type { Outcome } from "./outcome.js";
import type { Stream } from "./stream.js";

const DEFAULT_LEASE_MS = 30_000;

/** The worker's record of one leased task, from its arrival until the service has its result. */
export class Attempt {
  readonly leaseMs: number;
  readonly timeoutMs: number;
  heartbeatAtMs: number;
  timeoutAtMs = Infinity;
  /** Since when it could have begun, had the processor been free. */
  readyAtMs: number;
  beganAtMs = 0;
  abortedAtMs = Infinity;
  /** The service has said that it may begin, or need not be asked. */
  confirmed: boolean;
  /** The stream that holds it, if one does. */
  stream: Stream | undefined;
  /** Its place in the watchdog's table. */
  row = -1;
  costUnits: bigint | undefined;
  costDueAtMs = 0;
  /** The result that the service has yet to acknowledge. */
  result: Outcome | undefined;
  /** A stopping worker has handed the task back, though its handler was still running. */
  abandoned = false;
  /** How that handler ended, kept until the service has taken the task back. */
  lateResult: Outcome | undefined;
  private controller: AbortController | undefined;

  /** `state` gives a copy of the task's state. */
  constructor(
    readonly leased: pb.LeasedTask,
    readonly state: () => unknown,
    nowMs: number,
  ) {
    this.leaseMs = leased.lease ? durationMs(leased.lease) : DEFAULT_LEASE_MS;
    this.timeoutMs = leased.timeout ? durationMs(leased.timeout) : Infinity;
    this.heartbeatAtMs = nowMs + this.leaseMs / 3;
    this.readyAtMs = nowMs;
    this.confirmed = !leased.confirmStart;
  }

  /** Made on demand, since most handlers never look at it and most attempts are never aborted. */
  get abortController(): AbortController {
    return (this.controller ??= new AbortController());
  }

  get aborted(): boolean {
    return this.abortedAtMs < Infinity;
  }

  get timeoutError(): WeirError {
    return new WeirError("deadline_exceeded", `the attempt timed out after ${this.timeoutMs} ms`);
  }

  /** Tells the handler to stop. The attempt goes on until the handler has ended, as it may yet succeed. */
  abort(reason: WeirError): void {
    if (this.aborted || this.result) return;
    this.abortedAtMs = performance.now();
    this.abortController.abort(reason);
  }
}

/** What a handler may see of an attempt. */
export class TaskContext implements Task {
  readonly id: string;
  readonly runId: string;
  readonly step: string;
  readonly attempt: number;
  readonly item: unknown;
  readonly itemIndex: number;
  readonly undo: Undo | undefined;
  readonly traceparent: string | undefined;
  readonly #attempt: Attempt;
  readonly #onCost: (attempt: Attempt) => void;

  constructor(attempt: Attempt, onCost: (attempt: Attempt) => void) {
    const { leased } = attempt;
    this.#attempt = attempt;
    this.#onCost = onCost;
    this.id = leased.taskId;
    this.runId = leased.runId;
    this.step = leased.step;
    this.attempt = leased.attempt;
    this.item = leased.itemJson ? parseJson(leased.itemJson) : undefined;
    this.itemIndex = leased.itemIndex;
    this.undo = leased.undo && toUndo(leased.undo, this.item);
    this.traceparent = leased.traceparent || undefined;
  }

  get signal(): AbortSignal {
    return this.#attempt.abortController.signal;
  }

  /** A getter, so that it survives being destructured. */
  get reportCost(): (costUnits: number) => void {
    return (costUnits) => {
      const sum = checkCost("a reported cost", costUnits) + (this.#attempt.costUnits ?? 0n);
      this.#attempt.costUnits = checkCost("the sum of the reported costs", Number(sum));
      this.#onCost(this.#attempt);
    };
  }
}
