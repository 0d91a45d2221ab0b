import { FailureReason, RunStatus } from "@weir/sdk/proto";
import { decide } from "@weir/service/dist/engine/decide.js";
import type { BudgetLimits } from "@weir/service/dist/engine/model/budget.js";
import { type Event, type EventOf, isPublic } from "@weir/service/dist/engine/model/events.js";
import { sharedLedgers } from "@weir/service/dist/engine/model/ledger-names.js";
import { successesNeeded } from "@weir/service/dist/engine/model/quorum.js";
import { isFinal, type Run, stepOf, taskOf } from "@weir/service/dist/engine/model/run.js";
import { offersOf } from "@weir/service/dist/engine/owed.js";
import assert from "node:assert/strict";
import {
  type DependencyWait,
  planOfWait,
  waitAt,
} from "../../../../service/dist/engine/model/progress/dependencies.js";
import { handlersOf, stepId } from "../../../../service/dist/engine/model/progress/handlers.js";
import { ALL } from "../../../../service/dist/engine/model/quorum.js";
import { StepRules } from "./step-rules.js";

export interface Lease {
  readonly event: EventOf<"taskLeased">;
  /** The result that was applied, or "lost". */
  outcome?: EventOf<"taskCompleted" | "taskFailed" | "taskReleased"> | "lost";
  handedOut?: true;
  readonly ledgers: readonly string[];
  charged: number;
  /** What it reserves for itself, which is nothing once its steps do. */
  reserves: number;
  readonly visit: number;
  /** What its steps have reserved in all. */
  stepsReserved: number;
  /** Its lease ran out before its result came. */
  lapsed?: true;
  hadLateResult?: true;
}

const AFTER_THE_END: Event["type"][] = ["lateCost", "lateResult", "compensationStarted", "handlerStepEnded"];

/** What the rules need to know of other runs. */
export interface Others {
  /** The run that a wait names, by its id or its key. */
  memberOf(waiter: Run, wait: DependencyWait | undefined, member: string): Run | undefined;
  hasEverFailed(runId: string): boolean;
  isStored(runId: string): boolean;
}

/** An offer that outlived a lease which changed nothing would be taken up for ever. */
export function checkOffer(run: Run, nowMs: number): void {
  for (const { queue, handler, suspect, bytesEach: maxBytes } of offersOf(run, nowMs)) {
    const dear = {
      kind: "lease",
      queue,
      handler,
      suspect,
      declaredCost: 7,
      workerId: "",
      maxTasks: 1,
      maxBytes,
    } as const;
    assert(
      decide(run, dear, nowMs).events.length > 0,
      `run ${run.id} offers a task, but a lease changes nothing`,
    );
  }
}

/** What one run's history may say. It keeps accounts of its own, and does not take the engine's on trust. */
export class Rules {
  /** By the sequence of their events. */
  readonly leases = new Map<number, Lease>();
  readonly childIds = new Set<string>();
  readonly live = new Map<number, Lease>();
  /** Those that hold a reservation and permits: the live ones, and the revoked ones that have not ended. */
  readonly inFlight = new Set<Lease>();
  readonly steps = new StepRules();
  highestCostLimit = 0;
  private readonly doneItems = new Set<number>();
  private readonly pendingSignals = new Set<number>();
  private lastDoneItem = 0;
  private limits: BudgetLimits = {};
  private spent = 0;
  /** The completed visits that have a compensation. */
  private readonly toUndo: number[] = [];
  private readonly undone = new Set<number>();
  private transitions = 0;

  constructor(private readonly others: Others) {}

  check(event: Event, before: Run, after: Run, timeMs: number): void {
    assert(
      !isFinal(before) || !isPublic(event) || AFTER_THE_END.includes(event.type),
      "an event follows the run's end",
    );
    switch (event.type) {
      case "runDispatched":
      case "budgetChanged":
        this.limits = event.limits;
        this.highestCostLimit = Math.max(this.highestCostLimit, event.limits.maxCostUnits ?? Infinity);
        break;
      case "workOpened":
        this.within("maxForEachItems", stepOf(after).task?.itemsKey ? event.total : 0);
        break;
      case "taskLeased":
        this.leased(event, after);
        break;
      case "taskCompleted":
      case "taskFailed":
      case "taskReleased":
        this.reported(event);
        break;
      case "costReported":
        this.charge(this.live.get(event.item), event.cost);
        break;
      case "handlerStepWanted":
        this.leaseOfStep(event).reserves = 0;
        break;
      case "handlerStepStarted":
        this.leaseOfStep(event).stepsReserved += event.cost;
        this.steps.started(event);
        if (!after.undo.ending && event.cost > 0) this.within("maxCostUnits", this.spent + this.reserved);
        break;
      case "handlerStepEnded":
        this.stepEnded(event, before, timeMs);
        this.steps.ended(event, after);
        break;
      case "handlerStepsDropped":
        this.steps.dropped(event, after);
        break;
      case "handlerChildStarted":
        this.start({ ids: [event.runId] });
        break;
      case "lateCost":
        this.charge(this.leases.get(event.lease), event.cost);
        break;
      case "lateResult":
        this.reportedLate(event);
        break;
      case "revocationChecked":
        if (event.untilMs === undefined) this.lapse(this.leases.get(event.lease));
        break;
      case "leasesRevoked":
        this.revoke();
        break;
      case "lateOutputTaken":
        this.doneItems.add((this.lastDoneItem = after.progress.work?.held?.item ?? 0));
        break;
      case "outputDropped":
        this.doneItems.delete(this.lastDoneItem);
        break;
      case "signalReceived":
        this.pendingSignals.add(after.sequence);
        break;
      case "workflowsStarted":
        this.start(event);
        break;
      case "childrenCreated":
        for (const [id] of event.replaced ?? []) this.childIds.delete(id);
        break;
      case "compensationStarted":
        if (event.retriesFailed) this.undone.clear();
        this.leave();
        break;
      case "undoStarted":
        this.undoing(after);
        break;
      case "undoEnded":
      case "stepTimedOut":
        this.leave();
        break;
      case "stepCompleted":
        this.completed(event, before, after, timeMs);
        break;
      case "runFailed":
        if (before.progress.wait && event.failure.reason === FailureReason.DEPENDENCY_FAILED)
          assert(
            event.failure.dependencyIds?.every((id) =>
              this.others.hasEverFailed(this.others.memberOf(before, before.progress.wait, id)?.id ?? id),
            ),
            "it blames a run that never failed",
          );
        this.revoke();
        break;
      case "runCancelled":
        assert.deepEqual(this.toUndo, [], "steps were not undone");
        this.revoke();
        break;
    }
    assert.equal(after.usage.costUnits, this.spent, "the cost is not the sum of the charges");
  }

  private within(limit: keyof BudgetLimits, usage: number): void {
    if (usage > (this.limits[limit] ?? Infinity))
      assert.fail(`${limit} is ${String(this.limits[limit])}, but the run uses ${String(usage)}`);
  }

  private start({ ids, joined = 0 }: Pick<EventOf<"workflowsStarted">, "ids" | "joined">): void {
    const fresh = new Set(ids.filter((id) => !this.childIds.has(id) && !this.others.isStored(id)));
    assert.equal(fresh.size, ids.length - joined, "a child is started twice");
    for (const id of fresh) this.childIds.add(id);
    this.within("maxStartedWorkflows", this.childIds.size);
  }

  private leased(event: EventOf<"taskLeased">, run: Run): void {
    assert(
      !run.end && !this.live.has(event.item) && !this.doneItems.has(event.item),
      "a task is leased out of turn",
    );
    const lease = {
      event,
      charged: 0,
      reserves: event.stepwise ? 0 : event.cost,
      visit: run.visit,
      stepsReserved: 0,
      ledgers: sharedLedgers(run, taskOf(run, event.item) ?? assert.fail()),
    };
    this.inFlight.add(lease);
    this.live.set(event.item, lease);
    this.leases.set(run.sequence, lease);
    assert(this.live.size <= (stepOf(run).task?.maxConcurrency ?? 0), "too many items are in flight");
    if (run.undo.ending) return;
    this.within("maxCostUnits", this.spent + this.reserved);
  }

  private get reserved(): number {
    return [...this.inFlight].reduce(
      (sum, { reserves, charged }) => sum + Math.max(0, reserves - charged),
      this.steps.reserved,
    );
  }

  private leaseOfStep({ item, lease }: { item: number; lease?: number }): Lease {
    const live = this.live.get(item);
    assert(live && live === this.leases.get(lease ?? 0), "a step goes on without a live lease");
    return live;
  }

  private stepEnded(event: EventOf<"handlerStepEnded">, before: Run, timeMs: number): void {
    const { item, key, outcome, charged, signal } = event;
    if (outcome && event.lease !== undefined) this.leaseOfStep(event);
    if (charged !== undefined) this.charge(this.live.get(item), charged);
    if (signal) assert(this.pendingSignals.delete(signal), "a signal is taken twice");
    const { order, untilMs = 0, sequence = 0 } = handlersOf(before).waits.get(stepId(item, key)) ?? {};
    if (order?.kind === "sleep" || outcome?.failure?.reason === FailureReason.TIMED_OUT)
      assert(timeMs >= untilMs, "a wait's time is up early");
    const wait = waitAt(before, sequence);
    if (wait && outcome?.output) this.checkMet(before, wait);
  }

  private checkMet(run: Run, wait: DependencyWait): void {
    const completed = wait.ids.filter(
      (id) => this.others.memberOf(run, wait, id)?.end?.status === RunStatus.COMPLETED,
    );
    assert(
      completed.length >= successesNeeded(planOfWait(run, wait)?.quorum ?? ALL, wait.ids.length),
      "a wait ends early",
    );
  }

  private charge(lease: Lease | undefined, total: number): void {
    assert(lease && total >= lease.charged, "a charge has no lease, or goes down");
    this.spent += total - lease.charged;
    lease.charged = total;
  }

  private lapse(lease: Lease | undefined): void {
    assert(lease && this.inFlight.delete(lease), "a lease runs out twice");
    lease.lapsed = true;
  }

  private reported(event: EventOf<"taskCompleted" | "taskFailed" | "taskReleased">): void {
    const lease = this.live.get(event.item);
    assert(lease, "a result is applied without a lease");
    this.live.delete(event.item);
    this.charge(lease, event.cost);
    const lost = event.type !== "taskCompleted" && event.lost;
    const stillRuns = event.type === "taskReleased" && event.graceMs !== undefined;
    lease.outcome = lost || stillRuns ? "lost" : event;
    if (!lost && !stillRuns) this.inFlight.delete(lease);
    else if (lost && !("timedOut" in event && event.timedOut)) this.lapse(lease);
    if (event.type === "taskCompleted") this.doneItems.add((this.lastDoneItem = event.item));
  }

  private reportedLate(event: EventOf<"lateResult">): void {
    const lease = this.leases.get(event.lease);
    assert(lease?.outcome === "lost" && !lease.hadLateResult, "an attempt has a second result");
    lease.hadLateResult = true;
    this.charge(lease, event.cost);
    this.inFlight.delete(lease);
  }

  /** Completed visits are undone once each, latest first. Reality checks the rest. */
  private undoing({ undo: { current } }: Run): void {
    assert(current);
    if (current.piece !== undefined) return;
    assert(!this.undone.has(current.visit), "a visit is undone twice");
    this.undone.add(current.visit);
    if (this.toUndo.includes(current.visit))
      assert.equal(current.visit, this.toUndo.pop(), "a step is undone out of turn");
  }

  private completed(
    { signals = [] }: EventOf<"stepCompleted">,
    before: Run,
    after: Run,
    timeMs: number,
  ): void {
    this.within("maxTransitions", ++this.transitions);
    this.within("maxStateBytes", Buffer.byteLength(after.state.json));
    for (const sequence of signals) assert(this.pendingSignals.delete(sequence), "a signal is taken twice");
    assert(timeMs >= (before.progress.wakeAtMs ?? 0), "a delay ends early");
    if (before.progress.wait) this.checkMet(before, before.progress.wait);
    if (stepOf(before).undo) this.toUndo.push(before.visit);
    this.leave();
  }

  private leave(): void {
    this.revoke();
    this.doneItems.clear();
  }

  private revoke(): void {
    for (const lease of this.live.values()) lease.outcome = "lost";
    this.live.clear();
  }
}
