import { brand } from "../brand.js";
import { toDuration } from "../duration.js";
import { WeirError } from "../errors.js";
import { parseJson } from "../json.js";
import * as pb from "../proto.js";
import { pause } from "../transport/backoff.js";
import type { Batcher } from "./batcher.js";
import { type Failure, hasEnded, type RunInfo, toRunInfo } from "./run-info.js";

/** Shorter than the idle timeouts of common proxies. */
export const HOLD = toDuration("the hold", 25_000);

/** Keeps a replica that answers held calls at once, as when it drains, from being called in a tight loop. */
const MIN_HOLD_MS = 50;

/** The run failed. `retry()` can resume it. */
export class RunFailedError extends WeirError {
  static {
    brand(this, "RunFailedError");
  }

  override name = "RunFailedError";
  readonly failure: Failure;

  constructor(readonly run: RunInfo) {
    super("aborted", `run ${run.id} failed at step "${run.currentStep}": ${run.failure?.message}`);
    this.failure = run.failure as Failure;
  }
}

/** The run was cancelled. */
export class RunCancelledError extends WeirError {
  static {
    brand(this, "RunCancelledError");
  }

  override name = "RunCancelledError";

  constructor(readonly run: RunInfo) {
    super("aborted", `run ${run.id} was cancelled${run.cancelReason && `: ${run.cancelReason}`}`);
  }
}

export function runOf({ run }: { run?: pb.Run }): pb.Run {
  if (!run) throw new WeirError("internal", "the service answered without a run");
  return run;
}

export async function awaitEnd(
  batcher: Batcher,
  selector: pb.GetRunRequest["run"],
  signal: AbortSignal | undefined,
): Promise<pb.Run> {
  for (;;) {
    const earliestMs = performance.now() + MIN_HOLD_MS;
    const run = runOf(await batcher.call("getRun", { run: selector, wait: HOLD }, signal));
    if (hasEnded(run)) return run;
    if (performance.now() < earliestMs) await pause(MIN_HOLD_MS, signal);
  }
}

/** The final state of a run that has ended, or its failure. */
export function resultOf(run: pb.Run): unknown {
  if (run.status === pb.RunStatus.COMPLETED) return parseJson(run.stateJson);
  throw run.status === pb.RunStatus.FAILED
    ? new RunFailedError(toRunInfo(run))
    : new RunCancelledError(toRunInfo(run));
}
