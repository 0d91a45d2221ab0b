import { toDuration } from "../duration.js";
import { WeirError } from "../errors.js";
import type { Attempt } from "./attempt.js";
import type { WorkerSettings } from "./options.js";
import type { Starter } from "./starter.js";
import type { Load } from "./stream.js";

const OVERDUE_AFTER_MS = 5000;
const STALLED_AFTER_MS = 60_000;
const COMPLAIN_EVERY_MS = 60_000;
const SEND_EVERY_MS = 5000;

function describe({ leased, beganAtMs }: Attempt, nowMs: number): string {
  return `the handler "${leased.handler}" of run ${leased.runId} has run for ${Math.round((nowMs - beganAtMs) / 1000)} s`;
}

/** Notices handlers that do not return, and says so. */
export class LoadWatch {
  /** When a handler last began. Only a slot that has come free lets one begin. */
  beganAtMs = 0;
  private readonly named = new WeakSet<Attempt>();
  private complainedAtMs = -Infinity;
  private sentAtMs = 0;
  private stalled = false;

  constructor(
    private readonly settings: WorkerSettings,
    private readonly starter: Pick<Starter, "running" | "alone">,
  ) {}

  load(nowMs: number): Load & { stalled: boolean } {
    const { concurrency: slots } = this.settings;
    const { running, alone } = this.starter;
    const [longest] = running;
    const isFull = running.size >= slots || (alone !== undefined && running.has(alone));
    const overdueSlots = this.overdue(nowMs).length;
    const isStuck = overdueSlots === running.size || nowMs - this.beganAtMs >= STALLED_AFTER_MS;
    return {
      slots,
      busySlots: running.size,
      overdueSlots,
      stalled: isFull && isStuck,
      longestHandler: longest?.leased.handler,
      longestTime: longest && toDuration("a handler's time", Math.floor(nowMs - longest.beganAtMs)),
    };
  }

  /** Complains if there is cause. Returns the load if the service should hear it now. */
  check(nowMs: number): Load | undefined {
    const load = this.load(nowMs);
    const changed = load.stalled !== this.stalled;
    this.stalled = load.stalled;
    const overdue = this.overdue(nowMs);
    const fresh = overdue.find((attempt) => !this.named.has(attempt));
    const [culprit = fresh] = load.stalled ? this.starter.running : fresh ? [] : overdue;
    if (
      culprit &&
      (fresh ?? ((changed && load.stalled) || nowMs - this.complainedAtMs >= COMPLAIN_EVERY_MS))
    ) {
      for (const attempt of overdue) this.named.add(attempt);
      this.complainedAtMs = nowMs;
      const trouble = load.stalled
        ? `the worker is stalled: it can take no more tasks, and no slot comes free`
        : `${overdue.length} of the worker's ${load.slots} slots are held by handlers that were told to stop`;
      process.nextTick(
        this.settings.onError,
        new WeirError("resource_exhausted", `${trouble}; ${describe(culprit, nowMs)}`),
      );
    }
    if (!changed && nowMs - this.sentAtMs < SEND_EVERY_MS) return undefined;
    this.sentAtMs = nowMs;
    return load;
  }

  private overdue(nowMs: number): Attempt[] {
    return [...this.starter.running].filter(({ abortedAtMs }) => nowMs - abortedAtMs >= OVERDUE_AFTER_MS);
  }
}
