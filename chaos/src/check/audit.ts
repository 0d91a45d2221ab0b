import { RunStatus } from "@weir/sdk/proto";
import type { Event } from "@weir/service/dist/engine/events.js";
import type { Limits } from "@weir/service/dist/engine/limits.js";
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
  readonly leases: string[] = [];
  readonly stamps: string[] = [];
  readonly signalIds: string[] = [];
  readonly childIds: string[] = [];
  private limits: Limits = {};
  private costUnits = 0;
  private transitions = 0;
  /** By item, for the current visit of a step. */
  private readonly reserved = new Map<number, number>();
  private readonly completed = new Set<number>();

  constructor(
    { commits, listedStatus }: StoredRun,
    private readonly report: Report,
  ) {
    for (const [index, { position, after, events }] of commits.entries()) {
      if (position !== index) report("lost", `commit ${index} is missing`);
      else if (after !== this.sequence) report("wrong", `commit ${index} builds on another history`);
      for (const event of events) if (!("note" in event)) this.follow(event);
    }
    if (!this.end) report("stuck", `it stopped at event ${this.sequence}`);
    else if (listedStatus !== STATUS_AFTER[this.end]) report("wrong", `lists do not show its ${this.end}`);
  }

  private follow(event: Event): void {
    this.sequence++;
    const mayFollow =
      this.end === "runFailed" && ["budgetChanged", "runRetried", "runCancelled"].includes(event.type);
    if (this.end && !mayFollow) this.report("doubled", `${event.type} follows its ${this.end}`);
    this.record(event);

    const reservedUnits = [...this.reserved.values()].reduce((sum, units) => sum + units, 0);
    const usage = {
      maxCostUnits: this.costUnits + reservedUnits,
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
        this.reserved.clear();
        break;
      case "runRetried":
        this.end = undefined;
        break;
      case "stepCompleted":
        this.transitions++;
        this.reserved.clear();
        this.completed.clear();
        break;
      case "taskLeased":
        if (this.reserved.has(event.item) || this.completed.has(event.item)) {
          this.report("doubled", `event ${this.sequence} leases a task that is leased or done`);
        }
        this.reserved.set(event.item, event.cost);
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
      case "workflowsStarted":
        this.childIds.push(...event.ids);
        break;
      case "signalReceived":
        if (this.signalIds.includes(event.id)) this.report("doubled", `signal ${event.id} is stored twice`);
        this.signalIds.push(event.id);
        break;
    }
  }

  private settle({ item, cost }: { item: number; cost: number }): void {
    if (!this.reserved.delete(item))
      this.report("doubled", `event ${this.sequence} ends a lease that nobody holds`);
    this.costUnits += cost;
  }
}
