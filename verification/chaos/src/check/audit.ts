import { RunStatus } from "@weir/sdk/proto";
import type { BudgetLimits } from "@weir/service/dist/engine/model/budget.js";
import type { Event } from "@weir/service/dist/engine/model/events.js";
import { stampsIn } from "../worker-log.js";
import type { StoredRun } from "./stored.js";

export const KINDS = ["lost", "doubled", "stuck", "overspent", "wrong"] as const;
export type Report = (kind: (typeof KINDS)[number], what: string) => void;

const STATUS_AFTER = {
  runCompleted: RunStatus.COMPLETED,
  runFailed: RunStatus.FAILED,
  runCancelled: RunStatus.CANCELLED,
};

export function leaseName(worker: string | undefined, item: number, attempt: number): string {
  return `${worker}:${item}:${attempt}`;
}

/** Replays one stored history by rules of its own, and keeps the facts that others were told. */
export class Audit {
  key: string | undefined;
  parentId: string | undefined;
  end: keyof typeof STATUS_AFTER | undefined;
  sequence = 0;
  /** Late results may follow it. */
  endSequence = 0;
  costUnits = 0;
  /** The sequences of the leases that ran out, and of those of them whose result never came. */
  readonly lapsed = new Set<number>();
  readonly unheard = new Set<number>();
  readonly leases: string[] = [];
  readonly stamps: string[] = [];
  readonly lateStamps: string[] = [];
  readonly signalIds: string[] = [];
  readonly childIds: string[] = [];
  private limits: BudgetLimits = {};
  private transitions = 0;
  /** By the sequence of the lease. */
  private readonly reserved = new Map<number, number>();
  private readonly charged = new Map<number, number>();
  /** By item, for the current visit of a step: the sequence of its lease. */
  private readonly live = new Map<number, number>();
  private readonly completed = new Set<number>();
  private readonly storedSteps = new Set<string>();

  constructor(
    { commits, listedStatus }: StoredRun,
    private readonly report: Report,
  ) {
    for (const [index, { position, after, events }] of commits.entries()) {
      if (position !== index) report("lost", `commit ${index} is missing`);
      else if (after !== this.sequence) report("wrong", `commit ${index} builds on another history`);
      for (const event of events) {
        if (!("note" in event)) this.follow(event);
        else if (event.type === "revocationChecked" && !event.untilMs) this.lapse(event.lease);
      }
    }
    if (!this.end) report("stuck", `it stopped at event ${this.sequence}`);
    else if (listedStatus !== STATUS_AFTER[this.end]) report("wrong", `lists do not show its ${this.end}`);
  }

  private follow(event: Event): void {
    this.sequence++;
    const mayFollow =
      ["lateCost", "lateResult", "handlerStepEnded", "compensationStarted"].includes(event.type) ||
      (this.end === "runFailed" && ["budgetChanged", "runRetried", "runCancelled"].includes(event.type));
    if (this.end && !mayFollow) this.report("doubled", `${event.type} follows its ${this.end}`);
    this.record(event);

    let needed = this.costUnits;
    for (const [lease, units] of this.reserved) needed += Math.max(0, units - (this.charged.get(lease) ?? 0));
    const usage = {
      // A reported cost may pass the limit, but no task is leased unless it fits.
      maxCostUnits: event.type === "taskLeased" && (event.reserved ?? event.cost) > 0 ? needed : 0,
      maxTransitions: this.transitions,
      maxStartedWorkflows: this.childIds.length,
    };
    for (const [name, used] of Object.entries(usage)) {
      if (used > (this.limits[name as keyof typeof usage] ?? Infinity)) {
        this.report("overspent", `${name} reached ${used} at event ${this.sequence}`);
      }
    }
  }

  private record(event: Event): void {
    switch (event.type) {
      case "runDispatched":
        this.key = event.origin.key;
        this.parentId = event.origin.parent?.id;
        this.limits = event.limits;
        break;
      case "budgetChanged":
        this.limits = event.limits;
        break;
      case "runCompleted":
      case "runFailed":
      case "runCancelled":
        this.end = event.type;
        this.endSequence = this.sequence;
        this.live.clear();
        break;
      case "compensationStarted":
      case "undoEnded":
        this.end = undefined;
        this.live.clear();
        this.completed.clear();
        break;
      case "runRetried":
        this.end = undefined;
        break;
      case "stepCompleted":
        this.transitions++;
        this.live.clear();
        this.completed.clear();
        break;
      case "taskLeased":
        if (this.live.has(event.item) || this.completed.has(event.item)) {
          this.report("doubled", `event ${this.sequence} leases a task that is leased or done`);
        }
        this.live.set(event.item, this.sequence);
        this.reserved.set(this.sequence, event.stepwise ? 0 : event.cost);
        this.leases.push(leaseName(event.worker, event.item, event.attempt));
        break;
      case "taskCompleted":
        this.completed.add(event.item);
        this.stamps.push(...stampsIn(event.output));
        this.settle(event);
        break;
      case "taskFailed":
      case "taskReleased":
        this.settle(event);
        break;
      case "costReported":
        this.charge(this.live.get(event.item) ?? 0, event.cost);
        break;
      case "handlerStepEnded":
        if (event.charged !== undefined) this.charge(this.live.get(event.item) ?? 0, event.charged);
        if (event.outcome && this.storedSteps.has(event.key))
          this.report("doubled", `the step ${event.key} is stored twice`);
        if (event.outcome) this.storedSteps.add(event.key);
        break;
      case "handlerChildStarted":
        this.childIds.push(event.runId);
        break;
      case "lateCost":
        this.charge(event.lease, event.cost);
        break;
      case "lateResult":
        if (event.result.kind === "output") this.lateStamps.push(...stampsIn(event.result.json));
        this.charge(event.lease, event.cost);
        this.reserved.delete(event.lease);
        this.unheard.delete(event.lease);
        break;
      case "workflowsStarted":
        this.childIds.push(...event.ids);
        break;
      case "signalReceived":
        if (this.signalIds.includes(event.id)) this.report("doubled", `signal ${event.id} is stored twice`);
        this.signalIds.push(event.id);
        break;
    }
  }

  private settle(event: { item: number; cost: number; lost?: true; timedOut?: true }): void {
    const lease = this.live.get(event.item);
    if (!lease) return this.report("doubled", `event ${this.sequence} ends a lease that nobody holds`);
    this.live.delete(event.item);
    this.charge(lease, event.cost);
    if (!event.lost) this.reserved.delete(lease);
    else if (!event.timedOut) this.lapse(lease);
  }

  private charge(lease: number, total: number): void {
    this.costUnits += total - (this.charged.get(lease) ?? 0);
    this.charged.set(lease, total);
  }

  private lapse(lease: number): void {
    this.reserved.delete(lease);
    this.lapsed.add(lease);
    this.unheard.add(lease);
  }
}
