import { checkInteger, checkKeys, MAX_TIMER_MS } from "../checks.js";
import { WeirError } from "../errors.js";
import { parseJson } from "../json.js";
import type * as pb from "../proto.js";
import { pauseMs } from "../transport/backoff.js";
import type { Connection } from "../transport/connection.js";
import { inBatches, MAX_BATCH_BYTES, MAX_BATCH_SIZE } from "../transport/messages.js";
import { Attempt, TaskContext } from "./attempt.js";
import { Costs } from "./costs.js";
import { Leases } from "./leases.js";
import { resolveWorkerOptions, type WorkerOptions, type WorkerSettings } from "./options.js";
import { ABANDONED, type Outcome, RELEASED, returned, threw } from "./outcome.js";
import { type Result, WorkerCalls } from "./worker-calls.js";

export interface StopOptions {
  /** How long running handlers may take to finish. Defaults to 20 s. */
  graceMs?: number;
}

interface Report {
  attempt: Attempt;
  result: Result;
  bytes: number;
}

/** With several reports under way, the worker, the replica and the database can each be busy with one. */
const RESULTS_PER_REPORT = 128;

/** How long the last reports may take once the grace period and the last poll are over. */
const LAST_REPORTS_MS = 5000;

/** Keeps a replica that answers polls at once, as when it drains, from being called in a tight loop. */
const MIN_EMPTY_POLL_MS = 20;

/** Leases tasks, runs their handlers and reports the results. Made by `Weir.worker`. */
export class Worker {
  private readonly settings: WorkerSettings;
  private readonly calls: WorkerCalls;
  private readonly leases: Leases;
  private readonly costs: Costs;
  private reports: Report[] = [];
  /** Slots with a running handler or a pending report. */
  private usedSlots = 0;
  private polling = false;
  private pollFailures = 0;
  private pollPause: NodeJS.Timeout | undefined;
  private flushQueued = false;
  private stopping: Promise<void> | undefined;
  private onDrained: (() => void) | undefined;

  constructor(
    connection: Connection,
    options: WorkerOptions,
    private readonly onStopped: () => void,
  ) {
    this.settings = resolveWorkerOptions(options);
    this.calls = new WorkerCalls(connection, this.settings);
    this.leases = new Leases(this.calls);
    this.costs = new Costs({
      send: (attempts): Promise<boolean> => this.leases.sendCosts(attempts),
      idle: (givenUp): void => {
        if (this.stopping) this.queueFlush();
        if (givenUp === 0) return;
        const message = `a stopped worker could not report the costs of ${givenUp} tasks`;
        this.settings.onError(new WeirError("unavailable", message));
      },
    });
    this.queueFlush();
  }

  get id(): string {
    return this.settings.id;
  }

  /**
   * Takes no more tasks, lets running handlers finish within the grace period, then aborts the rest and
   * hands their tasks back. No attempt is used up. Later calls share the first one's promise.
   */
  stop(options: StopOptions = {}): Promise<void> {
    checkKeys("stop", options, ["graceMs"]);
    return (this.stopping ??= this.drain(
      checkInteger("graceMs", options.graceMs ?? 20_000, 0, MAX_TIMER_MS),
    ));
  }

  /** The open poll is left to end by itself: a cancellation could cross an answer, and lose its tasks. */
  private async drain(graceMs: number): Promise<void> {
    clearTimeout(this.pollPause);
    if (!(await this.drainedWithin(graceMs))) {
      for (const attempt of this.leases.held) this.abandon(attempt);
      await this.drainedWithin(this.settings.pollWaitMs + LAST_REPORTS_MS);
    }
    const unreported = this.leases.held.size;
    this.calls.end();
    this.costs.retries = false;
    this.leases.clear();
    this.onStopped();
    if (unreported > 0) {
      const message = `stopped with ${unreported} tasks unreported; they will run again when their leases expire`;
      this.settings.onError(new WeirError("unavailable", message));
    }
  }

  private drainedWithin(ms: number): Promise<boolean> {
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, ms, false);
      this.onDrained = (): void => {
        clearTimeout(timer);
        resolve(true);
      };
      this.queueFlush();
    });
  }

  private queueFlush(): void {
    if (this.flushQueued) return;
    this.flushQueued = true;
    setImmediate(() => this.flush());
  }

  /** Reports go out before the poll, because runs are waiting for them. */
  private flush(): void {
    this.flushQueued = false;
    for (const batch of inBatches(this.reports, (report) => report.bytes, RESULTS_PER_REPORT))
      void this.report(batch);
    this.reports = [];
    if (this.polling) return;
    const freeSlots = this.settings.concurrency - this.usedSlots;
    if (this.stopping) {
      if (this.leases.held.size === 0 && !this.costs.busy) this.onDrained?.();
    } else if (freeSlots > 0 && !this.pollPause) {
      void this.poll(Math.min(freeSlots, MAX_BATCH_SIZE));
    }
  }

  /** Slots are only filled by this poll, or by a report that frees as many, so they cannot be overbooked. */
  private async poll(maxTasks: number): Promise<void> {
    this.polling = true;
    const startMs = performance.now();
    const tasks = await this.calls.poll(maxTasks);
    this.polling = false;
    if (tasks) this.pollFailures = 0;
    else this.pausePolls(pauseMs(this.pollFailures++));
    if (tasks?.length === 0 && performance.now() - startMs < MIN_EMPTY_POLL_MS)
      this.pausePolls(MIN_EMPTY_POLL_MS);
    this.accept(tasks ?? []);
  }

  private pausePolls(ms: number): void {
    if (this.stopping) return;
    this.pollPause = setTimeout(() => {
      this.pollPause = undefined;
      this.queueFlush();
    }, ms);
  }

  private async report(batch: Report[]): Promise<void> {
    // A handler that ignores its abort keeps its slot. A huge result leaves no room in the request.
    const freed = batch.filter(
      ({ attempt, bytes }) => attempt.holds === 1 && bytes <= MAX_BATCH_BYTES,
    ).length;
    const results = batch.map(({ result }) => result);
    const tasks = await this.calls.report(results, () => (this.stopping ? 0 : freed));
    for (const { attempt } of batch) {
      this.leases.held.delete(attempt);
      this.dropHold(attempt);
    }
    this.accept(tasks);
  }

  private accept(tasks: pb.LeasedTask[]): void {
    const nowMs = performance.now();
    for (const leased of tasks) {
      const attempt = new Attempt(leased, nowMs);
      this.usedSlots++;
      this.leases.add(attempt);
      if (this.stopping) this.settle(attempt, RELEASED);
      else this.run(attempt);
    }
    this.queueFlush();
  }

  private run(attempt: Attempt): void {
    const { handler: name, stateJson } = attempt.leased;
    attempt.holds++;
    try {
      const handler = this.settings.handlers.get(name);
      if (!handler) throw new Error(`worker ${this.id} does not serve the handler "${name}"`);
      const output = handler.run(
        parseJson(stateJson) as never,
        new TaskContext(attempt, this.costs) as never,
      );
      if (!isPromiseLike(output)) return this.finish(attempt, returned(output));
      Promise.resolve(output).then(
        (value) => this.finish(attempt, { interrupted: attempt.aborted, ...returned(value) }),
        (error) => this.finish(attempt, threw(error, attempt.aborted)),
      );
    } catch (error) {
      this.finish(attempt, threw(error, attempt.aborted));
    }
  }

  private finish(attempt: Attempt, outcome: Outcome): void {
    if (!attempt.settled) this.settle(attempt, outcome);
    this.dropHold(attempt);
  }

  /** Hands back the task of a handler that is still running. */
  private abandon(attempt: Attempt): void {
    if (attempt.settled) return;
    // First, so that the result carries what an abort listener reports as spent.
    attempt.abort(new WeirError("cancelled", "the worker is stopping"));
    this.settle(attempt, ABANDONED);
  }

  private settle(attempt: Attempt, { outcome, bytes, interrupted }: Outcome): void {
    const { leased, costUnits } = attempt;
    attempt.settled = true;
    attempt.holds++;
    attempt.noteCostSent(costUnits);
    this.reports.push({
      attempt,
      result: { token: leased.token, outcome, costUnits, interrupted },
      bytes: bytes + leased.token.length,
    });
    this.queueFlush();
  }

  private dropHold(attempt: Attempt): void {
    if (--attempt.holds > 0) return;
    this.usedSlots--;
    this.queueFlush();
  }
}

function isPromiseLike(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as Partial<PromiseLike<unknown>> | null | undefined)?.then === "function";
}
