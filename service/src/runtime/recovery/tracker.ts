import { entityOf, listedStatusOf, owedBy } from "../../engine/entity.js";
import type { Plan } from "../../engine/model/plan.js";
import { leastEpochOf } from "../../engine/model/progress/dependencies.js";
import type { Run } from "../../engine/model/run.js";
import { type Offer, offersOf, owed } from "../../engine/owed.js";
import type { CommitKey, CommitRecord } from "../../store/store.js";
import { Terms, restsAtBirth } from "../commit/appender.js";
import { wantsSnapshot, writeHeader } from "../commit/headers.js";
import type { Journal } from "../commit/journal.js";
import { laneOfOffer, rankOf } from "../commit/lanes.js";
import { anyById, refOf } from "../commit/refs.js";
import type { AnyRevision, Revision } from "../commit/revision.js";
import type { Runs } from "../commit/runs.js";
import type { Matcher } from "../matching/matcher.js";
import { type Context, logFailure, postNotice } from "../support/context.js";
import { Footprint } from "../support/footprint.js";
import { sleep } from "../support/host.js";
import { inPages } from "../support/pages.js";
import { TIMING } from "../support/timing.js";
import { type Facts, needsReminder, nextHeaderWrite, onlyLeasesUntil } from "./policy.js";
import { type Effects, Tracked } from "./tracked.js";

/** Past this much memory in the runs that it tracks, the tracker lets them rest at once, and is slow to take more. */
const MAX_BYTES = 192 * 1024 * 1024;
/** At this many runs the sweep takes on no more, and dispatches wait. From half as many, slow tasks are not waited for. */
export const MAX_TRACKED = 20_000;

export interface TrackerParts {
  readonly runs: Runs;
  readonly journal: Journal;
  readonly matcher: Pick<Matcher, "isCold" | "listed">;
  readonly effects: Effects;
  beforeErasing(tombstone: CommitRecord): Promise<void>;
}

/**
 * Looks after the runs that this replica has changed or claimed, until they rest and it can forget them.
 *
 * A run that owes work can always be found, whatever crashes. Either its header is due in time, or a later commit has a
 * reminder: a header is due late only at a resting commit with its work done, a commit on top of a resting one has a
 * reminder if it owes anything sooner, and a reminder is cleared only once the header has passed it.
 */
export class Tracker {
  private readonly all = new Map<string, Tracked>();
  /** A run that is very large by itself, or a busy ledger, must not slow all the others. */
  private readonly footprint = new Footprint(MAX_BYTES / 4);
  /** Those whose runs have lately been slow enough to rest between their tasks. */
  private readonly slowPlans = new WeakSet<Plan>();
  private closing = false;

  constructor(
    private readonly context: Context,
    private readonly parts: TrackerParts,
  ) {}

  get size(): number {
    return this.all.size;
  }

  get overweight(): boolean {
    return this.footprint.bytes > MAX_BYTES;
  }

  /** Whether the commit that leads to this run lets it rest, and whether it needs a reminder. */
  terms(run: Run, before: Revision | undefined, nowMs: number): Terms {
    const isSlow = this.slowPlans.has(run.plan) || this.pressure !== "none";
    const leasesLast =
      (isSlow || before?.rests) && (onlyLeasesUntil(run, nowMs) ?? 0) > nowMs + TIMING.graceMs;
    if (before?.rests && leasesLast && !needsReminder(before.run, run, nowMs))
      return { rests: true, reminds: false };
    // A run that names others needs a write of its header, which keeps those from being deleted.
    const mayRest =
      run.plan.needs.runs.length === 0 && ((isSlow && leasesLast) || this.isAllCold(run, nowMs));
    return { rests: run.end !== undefined || mayRest === true, reminds: before?.rests === true };
  }

  committed(revision: AnyRevision, { reminds }: Terms, before: AnyRevision | undefined): void {
    const { run, rests, position, timeMs } = revision;
    if (run?.end && timeMs - run.origin.createdUs / 1000 < 2 * TIMING.refreshMs)
      this.slowPlans.delete(run.plan);
    if (run && restsAtBirth(revision)) return this.tellListed(run, offersOf(run, timeMs));
    const isCovered = rests && before?.rests && !reminds && !wantsSnapshot(revision);
    if (isCovered && !this.all.has(entityOf(revision).id)) return;
    const tracked = this.take(revision, reminds ? position : undefined);
    if (rests && tracked.owed.offers.length > 0) this.write(tracked);
  }

  caughtUp(revision: AnyRevision): void {
    const tracked = this.all.get(entityOf(revision).id);
    if (tracked && revision.deleted) this.release(tracked);
    else if (tracked) this.take(revision);
  }

  /**
   * Takes over runs from the store: due ones, claimed ones, or ones with a reminder. Returns the memory that they take,
   * and never rejects.
   */
  adopt(
    found: readonly { runId: string; position?: number; first?: CommitRecord | undefined }[],
  ): Promise<number | undefined> {
    const { runs, journal, beforeErasing } = this.parts;
    return inPages(found, async ({ runId, position: reminder, first }) => {
      if (this.overweight) await this.lighten();
      const revision = await (first ? runs.assume(first) : runs.read(anyById(runId)));
      if (!revision && reminder !== undefined)
        await journal.tidy({ runId, position: reminder }, beforeErasing);
      if (!revision) return undefined;
      const tracked = this.all.get(runId);
      if (tracked) tracked.listedAt = undefined;
      return this.take(revision, reminder).entity;
    }).catch((error: unknown) => void logFailure(this.context, "a run could not be taken over")(error));
  }

  /** Whoever commits takes over. Reminders are the exception, as only the replica that has them can clear them. */
  sawCommit({ runId, position }: CommitKey): void {
    const tracked = this.all.get(runId);
    if (!tracked || tracked.revision.position >= position) return;
    tracked.overtakenAt = position;
    if (tracked.reminders.length === 0) this.release(tracked);
  }

  /** Writes the headers whose time has come. */
  review(): void {
    const nowMs = this.context.clock.nowMs();
    const isPressed = this.pressure !== "none";
    for (const tracked of this.all.values()) {
      if (tracked.writing || tracked.notBeforeMs > nowMs || (tracked.reviewAtMs > nowMs && !isPressed))
        continue;
      const { atMs } = nextHeaderWrite(this.factsOf(tracked, nowMs), nowMs);
      if (atMs <= nowMs) this.write(tracked);
      // An offer can turn cold at any time.
      else if (tracked.owed.offers.length === 0) tracked.reviewAtMs = atMs;
    }
  }

  /** The replica is closing, so no run is worth lingering over. */
  hurry(): void {
    this.closing = true;
  }

  /** Makes lists show the statuses that this replica has committed in the namespace. */
  async flushStatuses(namespace: string): Promise<void> {
    const dueMs = this.context.clock.nowMs() + TIMING.graceMs;
    const flush = async (tracked: Tracked): Promise<void> => {
      await tracked.writing;
      const { revision, entity, listedAt, owed } = tracked;
      if (tracked.listedStatus === listedStatusOf(entity)) return;
      await writeHeader(this.context, revision, listedAt === revision ? owed.offers : [], dueMs);
      tracked.listedStatus = listedStatusOf(entity);
    };
    const behind = [...this.all.values()].filter(
      ({ entity, listedStatus }) =>
        entity.origin.namespace === namespace && listedStatus !== listedStatusOf(entity),
    );
    await Promise.all(behind.map(flush));
  }

  private get pressure(): Facts["pressure"] {
    if (this.closing) return "closing";
    return this.overweight ? "overweight" : this.all.size >= MAX_TRACKED / 2 ? "crowded" : "none";
  }

  /** Whether all that the run has is tasks which no worker here is about to take. */
  private isAllCold(run: Run, nowMs: number): boolean {
    if (run.progress.work?.leases.size !== 0) return false;
    const { offers, wakeAtMs, newsSequence, effects } = owed(run, nowMs);
    if (offers.length === 0 || wakeAtMs !== undefined || newsSequence > 0 || effects.length > 0) return false;
    return offers.every((offer) => this.parts.matcher.isCold(run, offer, nowMs));
  }

  private factsOf(tracked: Tracked, nowMs: number): Facts {
    const { revision, headerMs, headerWrites, owed: todo } = tracked;
    const { run } = revision;
    const isCold = (offer: Offer): boolean => !!run && this.parts.matcher.isCold(run, offer, nowMs);
    const cold = run && todo.offers.some(isCold) && (this.isAllCold(run, nowMs) ? "all cold" : "some cold");
    return {
      commitMs: revision.timeMs,
      rests: revision.rests,
      busy: tracked.isBusy(nowMs),
      onlyLeases: !!run && onlyLeasesUntil(run, nowMs) !== undefined,
      offers: todo.offers.length === 0 ? "none" : cold || "warm",
      listed: tracked.listedAt === revision,
      headerBehind: tracked.reminders.length > 0 || tracked.listedStatus !== listedStatusOf(tracked.entity),
      headerMs,
      headerWrites,
      pressure: this.pressure,
    };
  }

  /** Gives the runs that it tracks time to rest. It does not wait for good, as they may be waiting for the next ones. */
  private async lighten(): Promise<void> {
    for (let waitedMs = 0; this.overweight && waitedMs < TIMING.lingerMs; waitedMs += TIMING.reviewEveryMs)
      await sleep(this.context.host, TIMING.reviewEveryMs);
  }

  private take(revision: AnyRevision, reminder?: number): Tracked {
    const { id } = entityOf(revision);
    let tracked = this.all.get(id);
    if (!tracked) this.all.set(id, (tracked = new Tracked(this.context, this.parts.effects, revision)));
    if (revision.position > tracked.revision.position) tracked.revision = revision;
    this.footprint.set(tracked.entity);
    if (reminder !== undefined) tracked.reminders.push(reminder);
    tracked.carryOut();
    return tracked;
  }

  private release(tracked: Tracked): void {
    const { id } = tracked.entity;
    if (this.all.get(id) === tracked) {
      this.all.delete(id);
      this.footprint.delete(id);
    }
    tracked.release();
  }

  private write(tracked: Tracked): void {
    tracked.writing ??= this.restAndWrite(tracked)
      .catch((error: unknown) => {
        tracked.listedAt = undefined;
        tracked.notBeforeMs = this.context.clock.nowMs() + TIMING.lingerMs;
        logFailure(this.context, "a header could not be written", tracked.entity.id)(error);
      })
      .then(() => {
        tracked.writing = undefined;
        tracked.carryOut();
      });
  }

  private async restAndWrite(tracked: Tracked): Promise<void> {
    const { runs } = this.parts;
    // `committed` calls this from within a turn, which must end before its run can rest.
    await Promise.resolve();
    const nowMs = this.context.clock.nowMs();
    const facts = this.factsOf(tracked, nowMs);
    const { rest, quiet } = nextHeaderWrite(facts, nowMs);
    if (rest && facts.onlyLeases && tracked.revision.run) this.slowPlans.add(tracked.revision.run.plan);
    if (rest) await runs.rest(tracked.revision);
    // A statement is filed without a commit of the run's own, so nothing else would show that it was answered elsewhere.
    else if (
      quiet &&
      tracked.owed.effects.includes("statements") &&
      !(await runs.read(refOf(tracked.entity)))
    )
      return this.release(tracked);
    await this.catchHeaderUp(tracked);
  }

  private async catchHeaderUp(tracked: Tracked): Promise<void> {
    const { clock, io } = this.context;
    const { revision, entity } = tracked;
    const { run, position } = revision;
    const nowMs = clock.nowMs();
    const { offers, wakeAtMs } = (tracked.owed = owedBy(entity, nowMs));
    const busy = tracked.isBusy(nowMs);
    const done = revision.rests && !busy;
    tracked.listedAt = revision;
    tracked.offer([]);
    // Before the header, after which nobody may look at the run again.
    if (done && run?.family.hasWaited)
      await io.dropWaits.add({ waiterId: run.id, belowEpoch: leastEpochOf(run) });
    await writeHeader(this.context, revision, offers, done ? wakeAtMs : nowMs + TIMING.graceMs);
    tracked.headerMs = nowMs;
    tracked.headerWrites++;
    tracked.listedStatus = listedStatusOf(entity);
    if (run) this.tellListed(run, offers);

    const passed = tracked.reminders.filter((reminder) => reminder <= position);
    await Promise.all(
      passed.map((reminder) => io.clearReminder.add({ runId: entity.id, position: reminder })),
    );
    tracked.reminders = tracked.reminders.filter((reminder) => !passed.includes(reminder));

    const isElsewhere = !revision.own && nowMs - revision.timeMs < TIMING.lingerMs && !busy;
    const finished = done || isElsewhere || tracked.overtakenAt > position;
    if (
      finished &&
      tracked.revision === revision &&
      tracked.listedAt === revision &&
      tracked.reminders.length === 0
    )
      this.release(tracked);
  }

  private tellListed(run: Run, offers: readonly Offer[]): void {
    for (const offer of offers) {
      const lane = laneOfOffer(run, offer);
      this.parts.matcher.listed(lane, rankOf(run));
      postNotice(this.context, { kind: "queued", lane, ...rankOf(run) });
    }
  }
}
