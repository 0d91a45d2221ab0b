import { depthOf, type Member, objectOf } from "../json/text.js";
import { apply } from "./apply.js";
import { type BudgetLimit, exceeded, tooDeep } from "./budget.js";
import { type Event, type EventOf, isPublic } from "./events.js";
import { dropping } from "./progress/handler-events.js";
import { type Ending, type Failure, type Run, stepOf } from "./run.js";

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

  emitAll(events: readonly Event[]): void {
    for (const event of events) this.emit(event);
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
    const undoesHeld = (step.undo && this.run.progress.work?.held && true) || undefined;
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
  breaks(limit: BudgetLimit, needed: number): boolean {
    return this.fail(exceeded(this.run.budget, limit, needed));
  }

  /** Fails the run if it could not complete its step, and says whether it did. */
  outOfTransitions(): boolean {
    return this.breaks("maxTransitions", this.run.usage.transitions + 1);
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

  private revokeLeases(): void {
    if (this.run.progress.work?.leases.size)
      this.emit({ type: "leasesRevoked", note: true, graceMs: REVOKED_GRACE_MS });
    const { handlers } = this.run.progress;
    if (handlers) this.emitAll(dropping(this.run, [...handlers.waits.keys(), ...handlers.wants.keys()]));
  }

  end(ending: Ending): void {
    const { stoppedAt } = this.run.undo;
    this.emit(
      ending.failure
        ? { type: "runFailed", failure: ending.failure, stoppedAt }
        : { type: "runCancelled", reason: ending.reason, stoppedAt },
    );
  }
}
