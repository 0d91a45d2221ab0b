import { heapBytes } from "../engine/heap-bytes.js";
import type { Plan } from "../engine/plan.js";
import { blankRun, type Run } from "../engine/run.js";

/** A run's own object, its head, and its entries in the maps that hold it. */
const RUN_BYTES = 1200;

/** A field that still has its first value takes no memory, since all runs share that value. */
const BLANK = blankRun("", undefined as never, undefined as never);

/** After a commit the cache and the keeper weigh the same run, one after the other. */
let lastRun: Run | undefined;
let lastBytes = 0;

/** What a run takes in memory, at most. That leaves out its plan, which it shares with other runs. */
export function runHeapBytes(run: Run): number {
  if (run === lastRun) return lastBytes;
  const { plan, state } = run;
  let bytes = RUN_BYTES + state.heapBytes;
  for (const key in run) {
    const value = run[key as keyof Run];
    if (value && value !== plan && value !== state && value !== BLANK[key as keyof Run])
      bytes += heapBytes(value);
  }
  lastRun = run;
  return (lastBytes = bytes);
}

/** The memory that some runs take together, with each of their plans counted once. */
export class Footprint {
  bytes = 0;
  private readonly runs = new Map<string, { readonly bytes: number; readonly plan: Plan }>();
  private readonly users = new Map<Plan, number>();

  /** No one run or plan counts for more than `mostEach`. */
  constructor(private readonly mostEach = Infinity) {}

  /** Adds the run, in place of any earlier version of it. */
  set(run: Run): void {
    const { id, plan } = run;
    const bytes = Math.min(runHeapBytes(run), this.mostEach);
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

  private count(plan: Plan, change: 1 | -1): void {
    const before = this.users.get(plan) ?? 0;
    const after = before + change;
    if (after > 0) this.users.set(plan, after);
    else this.users.delete(plan);
    if (before === 0 || after === 0) this.bytes += change * Math.min(plan.heapBytes, this.mostEach);
  }
}
