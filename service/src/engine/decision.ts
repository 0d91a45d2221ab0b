import { apply } from "./apply.js";
import type { Event, EventOf } from "./events.js";
import { depthOf, type Member, objectOf } from "./json/text.js";
import { exceeded, type Limit, tooDeep } from "./limits.js";
import { type Failure, type Run, stepOf } from "./run.js";

/** The events that one command causes, each applied as it is emitted. */
export class Decision {
  readonly events: Event[] = [];

  constructor(
    public run: Run,
    readonly nowMs: number,
  ) {}

  emit(event: Event): void {
    this.run = apply(this.run, event, this.nowMs);
    this.events.push(event);
  }

  /** Fails the run if given a failure, and says whether it did. */
  fail(failure: Failure | undefined): boolean {
    if (failure) this.emit({ type: "runFailed", failure });
    return failure !== undefined;
  }

  /** Fails the run if this usage would break the limit, and says whether it did. */
  breaks(limit: Limit, needed: number): boolean {
    return this.fail(exceeded(this.run.limits, limit, needed));
  }

  /** Fails the run if it could not complete its step, and says whether it did. */
  outOfTransitions(): boolean {
    return this.breaks("maxTransitions", this.run.transitions + 1);
  }

  /** Merges and moves on to the next step, unless a limit forbids it: then the run fails, unchanged. */
  completeStep(members: readonly Member[], signals?: readonly number[]): void {
    if (this.outOfTransitions() || this.breaks("maxStateBytes", this.run.state.bytesWith(members))) return;
    const merged = members.length > 0 ? objectOf(members) : undefined;
    if (merged && this.fail(tooDeep(depthOf(merged)))) return;
    this.transition({ type: "stepCompleted", merged, signals }, this.run.stepIndex + 1);
  }

  transition(completed: EventOf<"stepCompleted">, nextIndex: number): void {
    this.emit(completed);
    this.emit(
      nextIndex < this.run.plan.steps.length
        ? { type: "stepStarted", index: nextIndex }
        : { type: "runCompleted" },
    );
  }

  /** Takes the run as far as it can go without news from outside. */
  advance(): void {
    if (this.run.end || this.overBudget()) return;
    for (let visit = 0; visit !== this.run.visit && !this.ended;) {
      visit = this.run.visit;
      stepOf(this.run).advance(this);
    }
  }

  get ended(): boolean {
    return this.run.end !== undefined;
  }

  /** Usage passes a limit unchecked only through a reported cost or a lowered budget. */
  private overBudget(): boolean {
    const { run } = this;
    return (
      this.breaks("maxCostUnits", run.costUnits) ||
      this.breaks("maxTransitions", run.transitions) ||
      this.breaks("maxStateBytes", run.state.bytes) ||
      this.breaks("maxStartedWorkflows", run.startedRuns)
    );
  }
}
