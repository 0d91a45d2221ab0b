import type { Entity } from "../engine/entity.js";
import type { Event } from "../engine/model/events.js";
import type { Notice, Store } from "../store/store.js";
import { Definitions } from "./catalog/definitions.js";
import { Settings } from "./catalog/settings.js";
import { Appender, Proposal } from "./commit/appender.js";
import { Journal } from "./commit/journal.js";
import { CommitNotices } from "./commit/notices.js";
import type { AnyRevision } from "./commit/revision.js";
import { Runs } from "./commit/runs.js";
import { Turns } from "./commit/turns.js";
import { Artifacts } from "./effects/artifacts.js";
import { Children } from "./effects/children.js";
import { Ledgers } from "./effects/ledgers.js";
import { Retention } from "./effects/retention.js";
import { SharedLimits } from "./effects/shared-limits.js";
import { Starter } from "./effects/starter.js";
import { Waits } from "./effects/waits.js";
import { Holdings } from "./matching/holdings.js";
import { Matcher } from "./matching/matcher.js";
import { Presence } from "./matching/presence.js";
import { Session } from "./matching/session.js";
import type { WorkerSpec } from "./matching/taker.js";
import { Workers } from "./matching/workers.js";
import { Followers } from "./queries/followers.js";
import { Health, PROBE_EVERY_MS } from "./queries/health.js";
import { History } from "./queries/history.js";
import { Lister } from "./queries/lister.js";
import { Monitor } from "./queries/monitor.js";
import { Past } from "./queries/past.js";
import { Sweeper } from "./recovery/sweeper.js";
import type { Effects } from "./recovery/tracked.js";
import { MAX_TRACKED, Tracker } from "./recovery/tracker.js";
import { Cache } from "./support/cache.js";
import { Clock, SYNC_EVERY_MS } from "./support/clock.js";
import { type Context, type Log, logFailure, repeat } from "./support/context.js";
import { type Host, sleep } from "./support/host.js";
import { createIo } from "./support/io.js";
import type { Observer } from "./support/observer.js";
import { TIMING } from "./support/timing.js";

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
  readonly cache: Cache<AnyRevision>;
  readonly definitions: Definitions;
  readonly runs: Runs;
  readonly starter: Starter;
  readonly workers: Workers;
  readonly followers: Followers;
  readonly history: History;
  readonly lister: Lister;
  readonly settings: Settings;
  readonly sharedLimits: SharedLimits;
  readonly ledgers: Ledgers;
  readonly retention: Retention;
  readonly monitor: Monitor;
  readonly artifacts: Artifacts;
  private readonly turns: Turns;
  private readonly notices: CommitNotices;
  private readonly children: Children;
  private readonly presence: Presence;
  private readonly matcher: Matcher;
  private readonly holdings: Holdings;
  private readonly past: Past;
  private readonly waits: Waits;
  private readonly tracker: Tracker;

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
    const appender = new Appender(context, journal);
    this.turns = new Turns(context, this.cache, journal, appender, {
      leases: (run, nowMs, jobs) => this.matcher.leases(run, nowMs, jobs),
      terms: (run, before, nowMs) => this.tracker.terms(run, before, nowMs),
      committed: (revision, proposal, before) => this.committed(revision, proposal, before),
      caughtUp: (revision, loaded) => this.caughtUp(revision, loaded),
    });
    this.notices = new CommitNotices(context, this.cache);
    this.runs = new Runs(this.cache, journal, appender, this.turns);
    this.holdings = new Holdings(context, this.runs);
    this.settings = new Settings(context);
    this.sharedLimits = new SharedLimits(context, this.runs, this.settings);
    this.ledgers = new Ledgers(context, this.runs, this.sharedLimits);
    this.matcher = new Matcher(context, {
      limited: (namespace) => this.sharedLimits.limited(namespace),
      enqueue: this.turns.enqueue.bind(this.turns),
      adopt: (runs) => this.tracker.adopt(runs),
    });
    this.starter = new Starter(context, this.runs, this.definitions);
    this.artifacts = new Artifacts(context, this.runs);
    this.presence = new Presence(context);
    this.monitor = new Monitor(context, this.presence);
    this.retention = new Retention(context, this.runs, this.settings, this.ledgers);
    this.past = new Past(host, journal);
    this.history = new History(journal, this.runs, this.definitions, this.past);
    this.workers = new Workers(context, this.runs, this.matcher, this.presence, this.history);
    this.waits = new Waits(context, this.runs);
    this.children = new Children(context, this.runs, this.definitions);
    this.tracker = new Tracker(context, {
      runs: this.runs,
      journal,
      matcher: this.matcher,
      effects: {
        carryOut: (effect, entity) => this.carryOut(effect, entity),
        offer: this.matcher.offer.bind(this.matcher),
      },
      beforeErasing: ({ namespace, runId }) => this.ledgers.deleteTree(namespace, runId),
    });
    this.followers = new Followers(context, this.runs);
    this.lister = new Lister(context, this.runs, this.tracker);
  }

  /** Headers are not keeping up with commits. */
  get saturated(): boolean {
    return this.tracker.size >= MAX_TRACKED || this.tracker.overweight;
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
      TIMING.reviewEveryMs,
      "headers could not be reviewed",
      this.tracker.review.bind(this.tracker),
    );
    repeat(context, TIMING.recheckMs, "queues could not be checked", () => this.matcher.recheck());
    repeat(context, TIMING.recheckMs, "the cache could not be cleared", () => {
      this.cache.dropStale();
      this.past.dropStale();
    });
    repeat(context, TIMING.presenceMs, "workers could not be listed", () => this.presence.flush());
    if (!this.options.sweep) return;
    // A few large runs that are never quiet may keep the tracker overweight, and must not stop every timer.
    const hasRoom = (): boolean => this.tracker.size < MAX_TRACKED && !this.followers.draining;
    const sweeper = new Sweeper(context, this.tracker, hasRoom);
    repeat(context, TIMING.sweepEveryMs, "the sweep failed", () => sweeper.sweep());
    repeat(context, TIMING.sweepEveryMs, "retention failed", () => this.retention.sweep());
    repeat(context, TIMING.recheckMs, "a change to a limit could not be passed on", () =>
      this.sharedLimits.recover(),
    );
  }

  /** Ends the calls that wait, so that their callers go elsewhere. */
  drain(): void {
    this.followers.draining = true;
    this.followers.stirAll();
    this.matcher.closeAll();
    this.tracker.hurry();
  }

  /** Lets commits finish and runs rest, for a while. Whatever is left is due soon, for another replica. */
  async close(): Promise<void> {
    const { host, store } = this.context;
    this.drain();
    const deadline = host.monotonicMs() + CLOSE_WITHIN_MS;
    while (
      !this.context.closed &&
      (this.tracker.size > 0 || !this.turns.idle) &&
      host.monotonicMs() < deadline
    )
      await sleep(host, 10);
    this.context.closed = true;
    await store.close();
  }

  private committed(revision: AnyRevision, proposal: Proposal, before: AnyRevision | undefined): void {
    const events = proposal.events as readonly Event[];
    if (revision.run) this.context.observer?.committed(before?.run, revision.run, events, revision.timeMs);
    this.notices.committed(revision, before);
    this.tracker.committed(revision, proposal, before);
    if (!revision.run) return;
    this.holdings.committed(revision, before?.run, events);
    this.followers.changed(revision);
  }

  private caughtUp(revision: AnyRevision, loaded: boolean): void {
    this.notices.caughtUp(revision, loaded);
    this.tracker.caughtUp(revision);
    if (!revision.run) return;
    this.holdings.changed(revision);
    this.followers.changed(revision);
  }

  private async carryOut(effect: Parameters<Effects["carryOut"]>[0], entity: Entity): Promise<void> {
    if (entity.kind === "ledger") {
      if (effect === "answers") return this.ledgers.deliverAnswers(entity);
      return effect === "recall" ? this.ledgers.recall(entity) : this.ledgers.tick(entity);
    }
    switch (effect) {
      case "children":
        return this.children.start(entity);
      case "cancels":
        return this.children.cancel(entity);
      case "statements":
        return this.ledgers.fileStatements(entity);
      case "look":
        return this.waits.look(entity);
      case "announce":
        return this.waits.announce(entity);
      default:
        return this.workers.tick(entity);
    }
  }

  private subscribe(): void {
    const { store, replicaId, clock, observer } = this.context;
    store.subscribe(replicaId, {
      notices: (notices, atMs): void => {
        observer?.changeLag(clock.nowMs() - atMs);
        for (const notice of notices) this.hear(notice);
      },
      gap: (): void => {
        this.notices.shareAll();
        this.followers.stirAll();
        void this.matcher.recheck();
      },
    });
  }

  private hear(notice: Notice): void {
    switch (notice.kind) {
      case "committed":
        this.turns.sawCommit(notice);
        this.tracker.sawCommit(notice);
        this.followers.changedElsewhere(notice, notice.news);
        if (notice.news) this.waits.heard(notice.runId);
        return;
      case "read":
        return this.notices.readElsewhere(notice);
      case "queued":
        return this.matcher.listed(notice.lane, notice);
      case "revoked":
        return this.holdings.revokedElsewhere(notice.runId);
      case "contended":
        return this.turns.giveWay(notice.runId);
      case "settings":
        this.settings.refresh().catch(logFailure(this.context, "the settings could not be read"));
    }
  }
}
