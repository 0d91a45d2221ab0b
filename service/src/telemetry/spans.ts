import { FailureReason, RunStatus } from "@weir/sdk/proto";
import type { Event } from "../engine/model/events.js";
import { liveLease } from "../engine/model/progress/work.js";
import { type Run, stepOf, taskOf } from "../engine/model/run.js";
import { sha256 } from "../engine/support/ids.js";

/** A span that is over. It holds names and ids, and never state, keys or the messages of errors. */
export interface FinishedSpan {
  readonly name: string;
  readonly spanId: string;
  /** Undefined stands for the caller's span. */
  readonly parentId: string | undefined;
  readonly startMs: number;
  readonly failed: boolean;
  readonly attributes: Record<string, string | number | undefined>;
}

/** Derived, so that replicas agree without a word. Sequence 0 is the run; any other is the event's that has it. */
export function spanIdOf(runId: string, sequence = 0): string {
  return sha256(`span:${runId}:${String(sequence)}`).slice(0, 16);
}

function runAttributes({ id, origin, plan }: Run): FinishedSpan["attributes"] {
  return { "weir.namespace": origin.namespace, "weir.workflow": plan.name, "weir.run.id": id };
}

function* attemptSpans(before: Run, run: Run, events: readonly Event[]): Generator<FinishedSpan> {
  const outcomes = new Map<number, string>();
  for (const event of events.toReversed()) {
    if (event.type === "taskCompleted") outcomes.set(event.item, "completed");
    else if (event.type === "taskReleased") outcomes.set(event.item, "released");
    else if (event.type === "taskFailed") outcomes.set(event.item, event.lost ? "lost" : "failed");
  }
  for (const { item, attempt, sequence, leasedAtMs } of before.progress.work?.leases.values() ?? []) {
    if (liveLease(run.progress.work, item, sequence)) continue;
    const outcome = outcomes.get(item) ?? "revoked";
    yield {
      name: `task ${taskOf(before, item)?.handler ?? ""}`,
      spanId: spanIdOf(run.id, sequence),
      parentId: spanIdOf(run.id),
      startMs: leasedAtMs,
      failed: outcome === "failed" || outcome === "lost",
      attributes: {
        ...runAttributes(run),
        "weir.step": stepOf(before).name,
        "weir.task.item": item,
        "weir.task.attempt": attempt,
        "weir.task.outcome": outcome,
      },
    };
  }
}

/** The spans that one commit ends. */
export function* spansEndedBy(
  before: Run | undefined,
  run: Run,
  events: readonly Event[],
): Generator<FinishedSpan> {
  if (before?.progress.work) yield* attemptSpans(before, run, events);
  const { id, end, origin, plan, newsSequence } = run;
  if (!end || newsSequence === before?.newsSequence) return;
  // The run's own span went out with its first end.
  const endedBefore = Boolean(before?.newsSequence);
  yield {
    name: `run ${plan.name}`,
    spanId: spanIdOf(id, endedBefore ? newsSequence : 0),
    parentId: endedBefore ? spanIdOf(id) : origin.parent && spanIdOf(origin.parent.id),
    startMs: origin.createdUs / 1000,
    failed: end.status === RunStatus.FAILED,
    attributes: {
      ...runAttributes(run),
      "weir.run.status": RunStatus[end.status].toLowerCase(),
      "weir.run.failure": end.failure && FailureReason[end.failure.reason].toLowerCase(),
    },
  };
}
