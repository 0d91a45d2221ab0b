import { checkInteger, checkKeys, MAX_TIMER_MS } from "../checks.js";
import { WeirError } from "../errors.js";
import type { Connection } from "../transport/connection.js";
import type { Attempt } from "./attempt.js";
import { Leases } from "./leases.js";
import { LoadWatch } from "./load.js";
import { resolveWorkerOptions, type WorkerOptions, type WorkerSettings } from "./options.js";
import { ABANDONED, type Outcome, RELEASED } from "./outcome.js";
import type { Parcel } from "./parcel.js";
import { runHandler } from "./run-handler.js";
import { Sender } from "./sender.js";
import { Starter } from "./starter.js";
import type { StepsHost } from "./steps/steps.js";
import { TaskContext } from "./task-context.js";
import { Watchdog } from "./watchdog.js";
import { LATE_MS, Window } from "./window.js";

export interface StopOptions {
  /** How long running handlers may take to finish. Defaults to 20 s. */
  graceMs?: number;
}

const UNWANTED =
  "the task is no longer wanted: its run was cancelled or went on without it, or its lease was lost";
const TICK_MS = 100;
const TICKS_PER_LOAD_CHECK = 5;
const TICKS_PER_RENEWAL = 300;
/** After the grace period: how long a stop waits for aborted handlers, for its last reports, and for its streams to end. */
const STOP = { handlersMs: 1000, reportsMs: 4000, streamsMs: 1000 };

/** Leases tasks, runs their handlers and reports the results. Made by `Weir.worker`. */
export class Worker {
  private readonly settings: WorkerSettings;
  private readonly sender: Sender;
  private readonly leases: Leases;
  private readonly starter: Starter;
  private readonly window: Window;
  private readonly loadWatch: LoadWatch;
  private readonly watchdog: Watchdog;
  private readonly host: StepsHost;
  private readonly ticks: NodeJS.Timeout;
  private tickCount = 0;
  private tickedAtMs = performance.now();
  private draining = false;
  private stopping: Promise<void> | undefined;
  private onProgress: (() => void) | undefined;

  constructor(
    connection: Connection,
    options: WorkerOptions,
    private readonly onStopped: () => void,
  ) {
    const settings = (this.settings = resolveWorkerOptions(options));
    this.window = new Window(settings.concurrency);
    this.watchdog = new Watchdog(connection.settings, settings);
    this.leases = new Leases({
      heartbeat: (attempt) => this.sender.heartbeat(attempt),
      abort: (attempt, reason) => this.abort(attempt, reason),
    });
    this.starter = new Starter(settings.concurrency, {
      begin: (attempt) => this.begin(attempt),
      release: (attempt) => this.report(attempt, RELEASED),
      confirm: (attempt) => this.sender.starting(attempt),
      late: () => this.shrink(),
      rested: (prompt) => this.resize(prompt),
    });
    this.loadWatch = new LoadWatch(settings, this.starter);
    this.sender = new Sender(connection, settings, {
      arrived: (attempts) => this.accept(attempts),
      stale: (tokens) => this.abortStale(tokens),
      acknowledged: (parcel) => this.acknowledged(parcel),
      load: () => this.loadWatch.load(performance.now()),
      held: () => this.leases.held.values(),
      window: () => (this.draining || this.starter.alone ? 0 : this.window.size),
      progressed: () => this.onProgress?.(),
    });
    this.host = {
      connection,
      call: this.sender.step.bind(this.sender),
      cost: (attempt) => this.sender.cost(attempt),
      stale: ({ leased }) => this.abortStale([leased.token]),
      end: this.onEnd,
      crowded: () => this.draining || 2 * this.starter.running.size > settings.concurrency,
      draining: () => this.draining,
    };
    this.ticks = setInterval(() => this.tick(), TICK_MS);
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

  private async drain(graceMs: number): Promise<void> {
    const { sender, starter, leases } = this;
    const unreported = (): number => [...leases.held.values()].filter(({ result }) => result).length;
    const isDrained = (): boolean => leases.held.size === 0 && sender.settled;
    this.draining = true;
    starter.close();
    if (!(await this.within(graceMs, isDrained))) {
      for (const attempt of starter.running) this.abandon(attempt);
      await this.within(STOP.handlersMs, isDrained);
      await this.within(STOP.reportsMs, () => unreported() === 0 && sender.settled);
    }
    const count = unreported();
    sender.stop();
    await this.within(STOP.streamsMs, () => sender.streams.all.size === 0);
    for (const stream of sender.streams.all) stream.pass(Infinity);
    clearInterval(this.ticks);
    this.watchdog.close();
    this.onStopped();
    if (count === 0) return;
    const message = `stopped with ${count} tasks unreported; they will run again when their leases expire`;
    this.settings.onError(new WeirError("unavailable", message));
  }

  private within(ms: number, isDone: () => boolean): Promise<boolean> {
    return new Promise((resolve) => {
      const end = (done: boolean): void => {
        clearTimeout(timer);
        this.onProgress = undefined;
        resolve(done);
      };
      const timer = setTimeout(end, ms, false);
      this.onProgress = (): void => void (isDone() && end(true));
      this.onProgress();
    });
  }

  private tick(): void {
    const nowMs = performance.now();
    const { streams } = this.sender;
    const elapsedMs = nowMs - this.tickedAtMs;
    if (this.isLate(nowMs)) this.shrink();
    this.tickedAtMs = nowMs;
    this.watchdog.tick();
    this.starter.schedule();
    for (const stream of streams.all) stream.pass(Math.min(elapsedMs, 2 * TICK_MS));
    if (++this.tickCount % TICKS_PER_RENEWAL === 0) this.watchdog.renewHeaders();
    const load = this.tickCount % TICKS_PER_LOAD_CHECK === 0 && this.loadWatch.check(nowMs);
    if (load) for (const stream of streams.open) stream.sendLoad(load);
  }

  private isLate(nowMs: number): boolean {
    return nowMs - this.tickedAtMs >= TICK_MS + LATE_MS && this.leases.held.size > 0;
  }

  private shrink(): void {
    this.window.shrink(this.starter.running.size, performance.now());
    this.sender.flushWithin(0);
  }

  private resize(prompt: boolean): void {
    const nowMs = performance.now();
    if (this.isLate(nowMs)) this.shrink();
    else if (prompt) this.window.grow(this.leases.held.size, nowMs);
    if (prompt) this.sender.flushSlots();
    else this.sender.flush();
  }

  private accept(attempts: readonly Attempt[]): void {
    for (const attempt of attempts) {
      this.leases.add(attempt);
      this.watchdog.add(attempt);
      this.starter.add(attempt);
    }
  }

  private begin(attempt: Attempt): void {
    attempt.beganAtMs = this.loadWatch.beganAtMs = performance.now();
    this.leases.began(attempt);
    runHandler(this.settings, attempt, () => new TaskContext(attempt, this.host), this.onEnd);
  }

  private readonly onEnd = (attempt: Attempt, outcome: Outcome): void => {
    this.starter.remove(attempt);
    // An error that a stop has caused is not the handler's fault.
    const isStopped = attempt.abandoned && outcome.interrupted && outcome.outcome?.case === "error";
    const result = isStopped ? { ...RELEASED, interrupted: true } : outcome;
    if (attempt.result) attempt.lateResult = result;
    else this.report(attempt, result);
  };

  private report(attempt: Attempt, outcome: Outcome): void {
    attempt.result = outcome;
    this.sender.result(attempt);
  }

  private acknowledged({ results = [], starting = [] }: Parcel): void {
    for (const attempt of starting) [attempt.confirmed, attempt.readyAtMs] = [true, performance.now()];
    if (starting.length > 0) this.starter.schedule();
    for (const attempt of results) {
      const { result, lateResult } = attempt;
      attempt.stream?.held.delete(attempt);
      attempt.stream = undefined;
      if (result !== ABANDONED) {
        this.leases.held.delete(attempt.leased.token);
        this.watchdog.delete(attempt);
      } else if (lateResult) this.report(attempt, lateResult);
      else attempt.result = undefined;
    }
  }

  private abortStale(tokens: readonly string[]): void {
    for (const token of tokens) {
      const attempt = this.leases.held.get(token);
      if (!attempt) continue;
      // The service's clock for the timeout starts a moment sooner, so its news can come first.
      const timedOut = attempt.timeoutAtMs - performance.now() < Math.min(attempt.timeoutMs, 1000);
      this.abort(attempt, timedOut ? attempt.timeoutError : new WeirError("aborted", UNWANTED));
    }
  }

  private abort(attempt: Attempt, reason: WeirError): void {
    if (!this.starter.withdraw(attempt)) attempt.abort(reason);
  }

  /** Hands back the task of a handler that is still running. Its result follows when it has ended. */
  private abandon(attempt: Attempt): void {
    attempt.abandoned = true;
    // First, so that the release carries what an abort listener reports as spent.
    attempt.abort(new WeirError("cancelled", "the worker is stopping"));
    this.report(attempt, ABANDONED);
  }
}
