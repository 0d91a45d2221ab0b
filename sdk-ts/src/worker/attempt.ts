import { durationMs } from "@bufbuild/protobuf/wkt";
import { MAX_COST_UNITS, checkCost } from "../checks.js";
import { WeirError } from "../errors.js";
import type * as pb from "../proto.js";
import type { Outcome } from "./outcome.js";
import { Steps } from "./steps/steps.js";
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
  /** Set once the handler has used any. */
  steps: Steps | undefined;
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
    this.steps?.aborted(reason);
  }

  /** For a step's cost, where nobody could be told that the sum is too large. */
  addSpent(costUnits: number): void {
    this.addCost(Math.min(costUnits, MAX_COST_UNITS - Number(this.costUnits ?? 0n)));
  }

  addCost(costUnits: number): void {
    this.costUnits = checkCost("the sum of the reported costs", Number(this.costUnits ?? 0n) + costUnits);
  }
}
