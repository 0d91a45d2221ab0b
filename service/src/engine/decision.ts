import { FailureReason } from "@weir/sdk/proto";
import { apply } from "./apply.js";
import { undoableInFlight } from "./attempts.js";
import { CEILINGS } from "./ceilings.js";
import { type Event, type EventOf, isPublic } from "./events.js";
import { depthOf, type Member, objectOf } from "./json/text.js";
import { aboveCeiling, exceeded, type Limit, tooDeep } from "./limits.js";
import { heedRefusals, restateClaims } from "./permits/claims.js";
import { type Ending, type Failure, type Run, stepOf } from "./run.js";
import { undoableFromMs } from "./undo.js";

/** In the units of a condition's cost. A loop that needs no worker gives other runs a turn after this much. */
const EFFORT_PER_DECISION = 25_000_000;
const EFFORT_PER_EVENT = 8000;

/** How long heartbeats may keep a revoked lease, unless the lease itself is longer. */
export const REVOKED_GRACE_MS = 600_000;

type Completion = EventOf<"stepCompleted">;

/** The events that one command causes, each applied as it is emitted. */
export class Decision {
  readonly events: Event[] = [];
  effort = 0;

  /** The first public event records `actor` as its cause. */
  constructor(
    public run: Run,
    readonly nowMs: number,
    private actor?: string,
  ) {}

  /** The run goes no further: it has ended, or will once its steps are undone. */
  get ended(): boolean {
    return this.run.end !== undefined || this.run.undo.ending !== undefined;
  }

  emit(event: Event): void {
    if (this.actor && isPublic(event)) {
      event = { ...event, actor: this.actor };
      this.actor = undefined;
    }
    this.run = apply(this.run, event, this.nowMs);
    this.events.push(event);
  }

  /** Fails the run if given a failure, and says whether it did. */
  fail(failure: Failure | undefined): boolean {
    if (failure) this.stop({ failure }, this.run.plan.compensatesOnFailure === true);
    return failure !== undefined;
  }

  /** The one way for a run to end short of its last step. With `undoes`, it first undoes what it has done. */
  stop(ending: Ending, undoes: boolean): void {
    const step = stepOf(this.run);
    this.revokeLeases();
    step.abandon?.(this);
    if (undoes) this.noteUnfinished();
    // A task whose output was refused has had its effects all the same.
    const undoesHeld = (step.undo && this.run.work?.held && true) || undefined;
    if (undoes && (undoesHeld ?? this.run.undo.stack.size > 0))
      this.emit({ type: "compensationStarted", ending, undoesHeld });
    else this.end(ending);
  }

  /** Has a run that was undone go back to compensating, for what has been added to its stack since, or is now. */
  undoAgain(details?: Pick<EventOf<"compensationStarted">, "retriesFailed" | "id">): void {
    const { failure, cancelReason: reason = "" } = this.run.end ?? {};
    this.emit({ type: "compensationStarted", ending: failure ? { failure } : { reason }, ...details });
  }

  /** Puts the part of its step that the run has finished among what is to be undone. */
  noteUnfinished(): void {
    const step = stepOf(this.run);
    if (step.undo && step.mergedSoFar?.(this.run) !== undefined)
      this.emit({ type: "unfinishedNoted", note: true });
  }

  /** Fails the run if this usage would break the limit, and says whether it did. */
  breaks(limit: Limit, needed: number): boolean {
    return this.fail(exceeded(this.run.limits, limit, needed));
  }

  /** Fails the run if it could not complete its step, and says whether it did. */
  outOfTransitions(): boolean {
    return this.breaks("maxTransitions", this.run.transitions + 1);
  }

  /** Merges and moves on, unless a limit forbids it: then the run fails, unchanged. */
  completeStep(
    members: readonly Member[],
    details?: Pick<Completion, "signals" | "loop">,
    nextIndex = this.run.stepIndex + 1,
  ): void {
    if (this.outOfTransitions() || this.breaks("maxStateBytes", this.run.state.bytesWith(members))) return;
    const merged = members.length > 0 ? objectOf(members) : undefined;
    if (merged && this.fail(tooDeep(depthOf(merged)))) return;
    this.transition({ type: "stepCompleted", merged, ...details }, nextIndex);
  }

  transition(leaving: EventOf<"stepCompleted" | "stepSkipped" | "stepTimedOut">, nextIndex: number): void {
    this.revokeLeases();
    this.emit(
      leaving.type === "stepCompleted" && stepOf(this.run).undo ? { ...leaving, undoable: true } : leaving,
    );
    this.emit(
      nextIndex < this.run.plan.steps.length
        ? { type: "stepStarted", index: nextIndex }
        : { type: "runCompleted" },
    );
  }

  /** Takes the run as far as it can go without news from outside. */
  advance(): void {
    if (!this.ended) this.goForward();
    if (this.run.undo.ending) this.goBack(this.run.undo.ending);
    restateClaims(this);
  }

  private revokeLeases(): void {
    if (this.run.work?.leases.size)
      this.emit({ type: "leasesRevoked", note: true, graceMs: REVOKED_GRACE_MS });
  }

  private end(ending: Ending): void {
    const { stoppedAt } = this.run.undo;
    this.emit(
      ending.failure
        ? { type: "runFailed", failure: ending.failure, stoppedAt }
        : { type: "runCancelled", reason: ending.reason, stoppedAt },
    );
  }

  private goForward(): void {
    if (this.overBudget()) return;
    // While paused, a step takes the results of its tasks in flight, but none begins.
    for (let visit = 0; visit !== this.run.visit && !this.ended && !(this.run.paused && !this.run.work);) {
      const tired = this.effort + EFFORT_PER_EVENT * this.events.length > EFFORT_PER_DECISION && visit !== 0;
      if (tired !== this.run.yielded) this.emit({ type: "yielded", note: true, yielded: tired });
      if (tired) return;
      if (this.run.undo.bytes > CEILINGS.undoBytes) {
        this.fail(aboveCeiling("the bytes kept for compensation", CEILINGS.undoBytes, this.run.undo.bytes));
        return;
      }
      visit = this.run.visit;
      this.advanceStep();
    }
    if (this.run.claims.size > 0 && !this.ended) heedRefusals(this);
  }

  private advanceStep(): void {
    stepOf(this.run).advance(this);
    while (!this.ended && this.run.work?.late.size && !this.run.work.held) {
      this.emit({ type: "lateOutputTaken", note: true });
      stepOf(this.run).advance(this);
    }
  }

  private goBack(ending: Ending): void {
    // The runs of a start are created from the step that the run is at.
    if (this.run.start?.created === false) return;
    // A compensation that ran before the work that it undoes would find nothing to undo.
    if (undoableInFlight(this.run) > 0 || this.run.cancels.some(({ undoKey }) => undoKey)) return;
    for (;;) {
      if (this.run.undo.current) stepOf(this.run).advance(this);
      const { current, stack } = this.run.undo;
      if (current) return;
      const latest = stack.get(stack.maxKey() ?? "");
      if (!latest) break;
      const untilMs = undoableFromMs(this.run, latest);
      if (untilMs > this.nowMs) {
        if (this.run.wakeAtMs !== untilMs) this.emit({ type: "undoDelayed", note: true, untilMs });
        return;
      }
      this.emit({ type: "undoStarted", index: latest.stepIndex });
    }
    this.end(ending);
  }

  /** Usage passes a limit unchecked only through a reported cost, a lowered budget or the passing of time. */
  private overBudget(): boolean {
    const { run } = this;
    if (run.deadlineMs !== undefined && run.deadlineMs <= this.nowMs) {
      const message = `the run had not ended after its timeout of ${String(run.plan.timeoutMs)} ms`;
      return this.fail({ reason: FailureReason.TIMED_OUT, message });
    }
    return (
      this.breaks("maxCostUnits", run.costUnits) ||
      this.breaks("maxTreeCostUnits", run.costUnits) ||
      this.breaks("maxTreeRuns", 1 + run.startedRuns) ||
      this.breaks("maxTransitions", run.transitions) ||
      this.breaks("maxStateBytes", run.state.bytes) ||
      this.breaks("maxStartedWorkflows", run.startedRuns)
    );
  }
}
