import { durationMs } from "@bufbuild/protobuf/wkt";
import { checkCost } from "../checks.js";
import type { WeirError } from "../errors.js";
import type { Task } from "../handler.js";
import { parseJson } from "../json.js";
import type * as pb from "../proto.js";
import { toUndo, type Undo } from "../undo.js";
import type { Costs } from "./costs.js";

const DEFAULT_LEASE_MS = 30_000;

/** The worker's record of one leased task. */
export class Attempt {
  readonly leaseMs: number;
  readonly timeoutMs: number;
  heartbeatAtMs: number;
  timeoutAtMs: number;
  costUnits: bigint | undefined;
  /** Its result is fixed: of what the handler does from here on, only costs count. */
  settled = false;
  /** One for the running handler, and one for a pending report. The slot is free when none is left. */
  holds = 0;
  /** The highest total that the service has, or that a result carries. */
  private sentCostUnits = -1n;
  private controller: AbortController | undefined;

  constructor(
    readonly leased: pb.LeasedTask,
    nowMs: number,
  ) {
    this.leaseMs = leased.lease ? durationMs(leased.lease) : DEFAULT_LEASE_MS;
    this.timeoutMs = leased.timeout ? durationMs(leased.timeout) : Infinity;
    this.heartbeatAtMs = nowMs + this.leaseMs / 3;
    this.timeoutAtMs = nowMs + this.timeoutMs;
  }

  /** Made on demand, since most handlers never look at it and most attempts are never aborted. */
  get abortController(): AbortController {
    return (this.controller ??= new AbortController());
  }

  get aborted(): boolean {
    return this.controller?.signal.aborted ?? false;
  }

  get hasUnsentCost(): boolean {
    return this.costUnits !== undefined && this.costUnits > this.sentCostUnits;
  }

  /** Tells the handler to stop. The attempt goes on until the handler has ended, as it may yet succeed. */
  abort(reason: WeirError): void {
    if (!this.settled) this.abortController.abort(reason);
  }

  noteCostSent(costUnits = -1n): void {
    if (costUnits > this.sentCostUnits) this.sentCostUnits = costUnits;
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
  readonly #costs: Costs;

  constructor(attempt: Attempt, costs: Costs) {
    const { leased } = attempt;
    this.#attempt = attempt;
    this.#costs = costs;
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
      this.#costs.add(this.#attempt);
    };
  }
}
