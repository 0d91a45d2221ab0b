import type { Entity } from "../../engine/entity.js";
import { blankRun } from "../../engine/model/blank-run.js";
import type { Plan } from "../../engine/model/plan.js";
import { type Handlers, NO_HANDLERS } from "../../engine/model/progress/handlers.js";
import type { Run } from "../../engine/model/run.js";
import { heapBytes, textBytes } from "../../engine/support/heap-bytes.js";

/** A run's own object, its revision, and its entries in the maps that hold it. */
const RUN_BYTES = 1200;
/** The progress and the attempts of a run whose one task is at its first attempt, with the longest names. */
const PLAIN_TASK_BYTES = 5000;

const STORED_STEP_BYTES = 250;
/** A field that still has its first value takes no memory, since all runs share that value. */
const BLANK = blankRun("", undefined as never, undefined as never);

/** After a commit the cache and the tracker weigh the same run, one after the other. */
let lastEntity: Entity | undefined;
let lastBytes = 0;

/** What a run or a ledger takes in memory, at most. That leaves out a run's plan, which it shares with other runs. */
export function entityHeapBytes(entity: Entity): number {
  if (entity !== lastEntity)
    lastBytes = RUN_BYTES + (entity.kind === "run" ? ownBytes(entity) : heapBytes(entity));
  lastEntity = entity;
  return lastBytes;
}

function ownBytes(run: Run): number {
  const { plan, state } = run;
  const isPlain = hasOnePlainTask(run);
  const { handlers } = run.progress;
  let bytes = state.heapBytes + (isPlain ? PLAIN_TASK_BYTES : 0) + (handlers ? handlersBytes(handlers) : 0);
  for (const key in run) {
    const value = run[key as keyof Run];
    if (!value || value === plan || value === state || value === BLANK[key as keyof Run]) continue;
    if (isPlain && (key === "progress" || key === "attempts")) continue;
    bytes += heapBytes(key === "progress" && handlers ? { ...run.progress, handlers: undefined } : value);
  }
  return bytes;
}

/** The stored steps know their size, so they need not be looked through at each commit. */
function handlersBytes(handlers: Handlers): number {
  const { stored, bytes: storedBytes } = handlers;
  let bytes = Math.ceil(textBytes(storedBytes) * (9 / 8)) + STORED_STEP_BYTES * (stored.size + 2);
  for (const key in handlers) {
    const value = handlers[key as keyof Handlers];
    if (value !== stored && value !== NO_HANDLERS[key as keyof Handlers]) bytes += heapBytes(value);
  }
  return bytes;
}

/** Most commits leave a run so, and weighing its progress and attempts each time would be a tenth of their cost. */
function hasOnePlainTask({ progress: { work }, attempts: { loads, past, seen } }: Run): boolean {
  if (work?.total !== 1 || work.held || work.lastError || work.succeeded > 0 || work.late.size > 0)
    return false;
  return past.size + seen.size === 0 && loads.length <= 1 && !loads[0]?.ledgers[1];
}

/** The memory that some runs take together, with each of their plans counted once. */
export class Footprint {
  bytes = 0;
  private readonly runs = new Map<string, { readonly bytes: number; readonly plan: Plan | undefined }>();
  private readonly users = new Map<Plan, number>();

  /** No one run or plan counts for more than `mostEach`. */
  constructor(private readonly mostEach = Infinity) {}

  /** Adds the run, in place of any earlier version of it. */
  set(entity: Entity): void {
    const { id } = entity;
    const plan = entity.kind === "run" ? entity.plan : undefined;
    const bytes = Math.min(entityHeapBytes(entity), this.mostEach);
    const earlier = this.runs.get(id);
    this.runs.set(id, { bytes, plan });
    this.bytes += bytes - (earlier?.bytes ?? 0);
    if (earlier?.plan === plan) return;
    if (earlier) this.count(earlier.plan, -1);
    this.count(plan, 1);
  }

  delete(runId: string): void {
    const entry = this.runs.get(runId);
    if (!entry) return;
    this.runs.delete(runId);
    this.bytes -= entry.bytes;
    this.count(entry.plan, -1);
  }

  private count(plan: Plan | undefined, change: 1 | -1): void {
    if (!plan) return;
    const before = this.users.get(plan) ?? 0;
    const after = before + change;
    if (after > 0) this.users.set(plan, after);
    else this.users.delete(plan);
    if (before === 0 || after === 0) this.bytes += change * Math.min(plan.heapBytes, this.mostEach);
  }
}
