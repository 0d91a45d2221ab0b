import type { Store } from "../store/store.js";
import { Cache } from "./cache.js";
import { Children } from "./children.js";
import { Clock, SYNC_EVERY_MS } from "./clock.js";
import { type Context, type Log, logFailure, repeat } from "./context.js";
import { Definitions } from "./definitions.js";
import type { Chores } from "./duty.js";
import { Followers } from "./followers.js";
import { Health, PROBE_EVERY_MS } from "./health.js";
import { History } from "./history.js";
import { Holdings } from "./holdings.js";
import { type Host, sleep } from "./host.js";
import { createIo } from "./io.js";
import { Journal } from "./journal.js";
import { Keeper } from "./keeper.js";
import { Ledgers } from "./ledgers.js";
import { Lister } from "./lister.js";
import { Matcher } from "./matcher.js";
import { Monitor } from "./monitor.js";
import type { Observer } from "./observer.js";
import { Presence } from "./presence.js";
import { Retention } from "./retention.js";
import { Runs } from "./runs.js";
import { Session } from "./session.js";
import { Settings } from "./settings.js";
import { SharedLimits } from "./shared-limits.js";
import { Starter } from "./starter.js";
import { Sweeper } from "./sweeper.js";
import type { WorkerSpec } from "./taker.js";
import { TIMING } from "./timing.js";
import { Waits } from "./waits.js";
import { Workers } from "./workers.js";

/** The sweep takes on no more while this many runs are in the replica's care. */
const MAX_DUTIES = 20_000;
const CLOSE_WITHIN_MS = 3000;

export interface RuntimeOptions {
  readonly store: Store;
  readonly host: Host;
  readonly log: Log;
  /** Without the sweep, nothing is recovered, and timers that are not near never fire. */
  readonly sweep: boolean;
  readonly observer?: Observer | undefined;
}

/** One replica: its parts, wired together. */
export class Runtime {
  readonly context: Context;
  readonly health: Health;
  readonly cache: Cache;
  readonly definitions: Definitions;
  readonly runs: Runs;
  readonly starter: Starter;
  readonly workers: Workers;
  readonly followers: Followers;
  readonly history: History;
  readonly lister: Lister;
  readonly settings: Settings;
  readonly limits: SharedLimits;
  readonly ledgers: Ledgers;
  readonly retention: Retention;
  readonly monitor: Monitor;
  private readonly presence: Presence;
  private readonly matcher: Matcher;
  private readonly holdings: Holdings;
  private readonly waits: Waits;
  private readonly keeper: Keeper;

  constructor(private readonly options: RuntimeOptions) {
    const { store, host, log, observer } = options;
    const replicaId = host.randomHex(12);
    const clock = new Clock(host, store);
    const io = createIo(host, clock, store, replicaId);
    const context = (this.context = { replicaId, host, clock, log, store, io, observer, closed: false });
    this.health = new Health(context);
    this.cache = new Cache(host);
    this.definitions = new Definitions(context, this.cache);
    const journal = new Journal(context, this.definitions);
    this.runs = new Runs(context, this.cache, journal, {
      leases: (run, nowMs, jobs) => this.matcher.leases(run, nowMs, jobs),
      queues: (run, nowMs) => this.keeper.queues(run, nowMs),
      committed: (head, before, events): void => {
        this.keeper.committed(head, before?.rests === true);
        this.holdings.committed(head, before?.run, events);
        this.followers.changed(head);
      },
      caughtUp: (head): void => {
        this.keeper.caughtUp(head);
        this.holdings.changed(head);
        this.followers.changed(head);
      },
    });
    this.holdings = new Holdings(context, this.runs);
    this.settings = new Settings(context);
    this.limits = new SharedLimits(context, this.runs, this.settings);
    this.ledgers = new Ledgers(context, this.runs, this.limits);
    this.matcher = new Matcher(context, {
      limited: (namespace) => this.limits.limited(namespace),
      enqueue: this.runs.enqueue.bind(this.runs),
      adopt: (runIds) => this.keeper.adopt(runIds.map((runId) => ({ runId }))),
    });
    this.starter = new Starter(context, this.runs, this.definitions);
    this.presence = new Presence(context);
    this.monitor = new Monitor(context, this.presence);
    this.retention = new Retention(context, this.runs, this.settings, this.ledgers);
    this.history = new History(journal, this.runs, this.definitions);
    this.workers = new Workers(context, this.runs, this.matcher, this.presence, this.history);
    this.waits = new Waits(context, this.runs);
    const children = new Children(context, this.runs, this.definitions);
    const chores: Chores = {
      children: (run) => children.start(run),
      cancels: (run) => children.cancel(run),
      statements: (run) => this.ledgers.fileStatements(run),
      answers: (run) => this.ledgers.deliverAnswers(run),
      recall: (run) => this.ledgers.recall(run),
      look: (run) => this.waits.look(run),
      announce: (run) => this.waits.announce(run),
      tick: (run) => (run.ledger ? this.ledgers : this.workers).tick(run),
      offer: this.matcher.offer.bind(this.matcher),
    };
    this.keeper = new Keeper(context, this.runs, journal, this.matcher, chores, ({ namespace, runId }) =>
      this.ledgers.deleteTree(namespace, runId),
    );
    this.followers = new Followers(context, this.runs);
    this.lister = new Lister(context, this.runs, this.keeper);
  }

  /** Checkpoints are not keeping up with commits. */
  get saturated(): boolean {
    return this.keeper.size >= MAX_DUTIES || this.keeper.overweight;
  }

  openSession(worker: WorkerSpec, stateCacheBytes: number, onClosing: () => void): Session {
    const { context, matcher, workers, holdings, presence } = this;
    return new Session({ context, matcher, workers, holdings, presence }, worker, stateCacheBytes, onClosing);
  }

  async start(): Promise<void> {
    const { context } = this;
    await context.clock.sync();
    await this.settings.refresh();
    this.subscribe();
    repeat(context, TIMING.recheckMs, "the settings could not be read", () => this.settings.refresh());
    repeat(context, SYNC_EVERY_MS, "the database's clock could not be read", () => context.clock.sync());
    repeat(context, PROBE_EVERY_MS, "the database took no write", () => this.health.probe());
    repeat(context, TIMING.formatMs, "the stored format could not be read", async () => {
      if (await this.health.checkFormat()) return;
      // Whatever this replica went on to write could be wrong in the new format.
      this.drain();
      context.closed = true;
    });
    repeat(
      context,
      TIMING.settleEveryMs,
      "runs could not be settled",
      this.keeper.settleRipe.bind(this.keeper),
    );
    repeat(context, TIMING.recheckMs, "queues could not be checked", () => this.matcher.recheck());
    repeat(context, TIMING.recheckMs, "the cache could not be cleared", () => this.cache.dropStale());
    repeat(context, TIMING.presenceMs, "workers could not be listed", () => this.presence.flush());
    if (!this.options.sweep) return;
    // A few large runs that are never quiet may keep the keeper overweight, and must not stop every timer.
    const hasRoom = (): boolean => this.keeper.size < MAX_DUTIES && !this.followers.draining;
    const sweeper = new Sweeper(context, this.keeper, hasRoom);
    repeat(context, TIMING.sweepEveryMs, "the sweep failed", () => sweeper.sweep());
    repeat(context, TIMING.sweepEveryMs, "retention failed", () => this.retention.sweep());
    repeat(context, TIMING.recheckMs, "a change to a limit could not be passed on", () =>
      this.limits.recover(),
    );
  }

  /** Ends the calls that wait, so that their callers go elsewhere. */
  drain(): void {
    this.followers.draining = true;
    this.followers.stirAll();
    this.matcher.closeAll();
    this.keeper.hurry();
  }

  /** Lets commits finish and runs rest, for a while. Whatever is left is due soon, for another replica. */
  async close(): Promise<void> {
    const { host, store } = this.context;
    this.drain();
    const deadline = host.monotonicMs() + CLOSE_WITHIN_MS;
    while (!this.context.closed && (this.keeper.size > 0 || !this.runs.idle) && host.monotonicMs() < deadline)
      await sleep(host, 10);
    this.context.closed = true;
    await store.close();
  }

  private subscribe(): void {
    this.context.store.subscribe(this.context.replicaId, {
      commit: (commit): void => {
        if (commit.timeMs) this.context.observer?.changeLag(this.context.clock.nowMs() - commit.timeMs);
        this.runs.sawCommit(commit);
        this.keeper.sawCommit(commit);
        this.followers.changedElsewhere(commit, commit.news);
        if (commit.news) this.waits.heard(commit.runId);
      },
      notice: (notice): void => {
        if (notice.kind === "queued") this.matcher.listed(notice.lane, notice);
        else if (notice.kind === "revoked") this.holdings.revokedElsewhere(notice.runId);
        else if (notice.kind === "contended") this.runs.giveWay(notice.runId);
        else this.settings.refresh().catch(logFailure(this.context, "the settings could not be read"));
      },
      gap: (): void => {
        this.followers.stirAll();
        void this.matcher.recheck();
      },
    });
  }
}
