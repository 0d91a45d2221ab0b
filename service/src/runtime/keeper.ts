import { type Offer, offersOf, owed } from "../engine/owed.js";
import { type Run, statusOf } from "../engine/run.js";
import type { CommitKey, CommitRecord } from "../store/store.js";
import { checkpoint } from "./checkpoint.js";
import { type Context, logFailure } from "./context.js";
import { type Chores, Duty, hasChores } from "./duty.js";
import { Footprint } from "./footprint.js";
import { type Head, laneOfOffer, rankOf } from "./head.js";
import { sleep } from "./host.js";
import { byId, refOf } from "./jobs.js";
import { isQueuedAtBirth, type Journal } from "./journal.js";
import type { Matcher } from "./matcher.js";
import { inPages } from "./pages.js";
import type { Runs } from "./runs.js";
import { TIMING } from "./timing.js";

/** Past this much memory in its care, the keeper lets runs rest at once, and is slow to take more. */
const MAX_BYTES = 192 * 1024 * 1024;

/**
 * Looks after the runs that this replica has changed or claimed, until they rest and it can forget them.
 *
 * A run that owes work can always be found, whatever crashes. Either its header is due soon, or the commit after
 * the one that the header reflects is marked: a header is due late only at a resting commit with its work
 * done, every commit on top of a resting one is marked, and a mark is cleared only once the header has passed it.
 */
export class Keeper {
  private readonly duties = new Map<string, Duty>();
  /** A run that is very large by itself, such as a busy ledger, must not slow all the others. */
  private readonly footprint = new Footprint(MAX_BYTES / 4);
  /** The replica is closing, so no run is worth lingering over. */
  private hurried = false;

  constructor(
    private readonly context: Context,
    private readonly runs: Runs,
    private readonly journal: Journal,
    private readonly matcher: Matcher,
    private readonly chores: Chores,
    private readonly beforeErasing: (tombstone: CommitRecord) => Promise<void>,
  ) {}

  get size(): number {
    return this.duties.size;
  }

  get overweight(): boolean {
    return this.footprint.bytes > MAX_BYTES;
  }

  /** Whether all that the run has is tasks which no worker here is about to take. */
  queues(run: Run, nowMs: number): boolean {
    // A run that names others needs a checkpoint, which keeps those from being deleted.
    if (run.work?.leases.size !== 0 || run.plan.needs.runs.length > 0) return false;
    const todo = owed(run, nowMs);
    if (todo.offers.length === 0 || todo.wakeAtMs !== undefined || todo.newsSequence > 0 || hasChores(todo))
      return false;
    return todo.offers.every((offer) => this.matcher.isCold(run, offer, nowMs));
  }

  committed(head: Head, marked: boolean): void {
    if (isQueuedAtBirth(head)) {
      this.tellListed(head.run, offersOf(head.run, head.timeMs));
      return;
    }
    const duty = this.take(head, marked ? head.position : undefined);
    if (head.rests && duty.owed.offers.length > 0) this.settle(duty);
  }

  caughtUp(head: Head): void {
    const duty = this.duties.get(head.run.id);
    if (duty && head.deleted) this.release(duty);
    else if (duty) this.take(head);
  }

  /**
   * Takes over runs from the store: due ones, claimed ones, or ones with a marked commit. Returns the memory that they
   * take, and never rejects.
   */
  adopt(runs: readonly { runId: string; position?: number }[]): Promise<number | undefined> {
    return inPages(runs, async ({ runId, position: mark }) => {
      if (this.overweight) await this.lighten();
      const head = await this.runs.read(byId(undefined, runId));
      if (!head && mark !== undefined) await this.journal.tidy({ runId, position: mark }, this.beforeErasing);
      if (!head) return undefined;
      const duty = this.duties.get(runId);
      if (duty) duty.listedAt = undefined;
      this.take(head, mark);
      return head.run;
    }).catch((error: unknown) => void logFailure(this.context, "a run could not be taken over")(error));
  }

  /** Whoever commits takes over. Marks are the exception, as only the replica that has them can clear them. */
  sawCommit({ runId, position }: CommitKey): void {
    const duty = this.duties.get(runId);
    if (!duty || duty.head.position >= position) return;
    duty.overtakenAt = position;
    if (duty.marks.length === 0) this.release(duty);
  }

  settleRipe(): void {
    const nowMs = this.context.clock.nowMs();
    for (const duty of this.duties.values()) {
      if (!duty.settling && duty.notBeforeMs <= nowMs && this.isRipe(duty, nowMs)) this.settle(duty);
    }
  }

  hurry(): void {
    this.hurried = true;
  }

  /** Makes lists show the statuses that this replica has committed in the namespace. */
  async flushStatuses(namespace: string): Promise<void> {
    const dueMs = this.context.clock.nowMs() + TIMING.graceMs;
    const writes: Promise<void>[] = [];
    for (const duty of this.duties.values()) {
      const { run } = duty.head;
      if (run.origin.namespace !== namespace || duty.listedStatus === statusOf(run)) continue;
      writes.push(duty.settling?.then(() => this.flushStatus(duty, dueMs)) ?? this.flushStatus(duty, dueMs));
    }
    await Promise.all(writes);
  }

  /** Gives the runs in its care time to rest. It does not wait for good, as they may be waiting for the next ones. */
  private async lighten(): Promise<void> {
    for (let waitedMs = 0; this.overweight && waitedMs < TIMING.lingerMs; waitedMs += TIMING.settleEveryMs)
      await sleep(this.context.host, TIMING.settleEveryMs);
  }

  private async flushStatus(duty: Duty, dueMs: number): Promise<void> {
    const { head } = duty;
    if (duty.listedStatus === statusOf(head.run)) return;
    await checkpoint(this.context, head, duty.listedAt === head ? duty.owed.offers : [], dueMs);
    duty.listedStatus = statusOf(head.run);
  }

  private take(head: Head, mark?: number): Duty {
    let duty = this.duties.get(head.run.id);
    if (!duty) this.duties.set(head.run.id, (duty = new Duty(this.context, this.chores, head)));
    if (head.position > duty.head.position) duty.head = head;
    this.footprint.set(duty.head.run);
    if (mark !== undefined) duty.marks.push(mark);
    duty.carryOut();
    return duty;
  }

  private release(duty: Duty): void {
    const { id } = duty.head.run;
    if (this.duties.get(id) === duty) {
      this.duties.delete(id);
      this.footprint.delete(id);
    }
    duty.release();
  }

  private isQuiet({ head, checkpointedMs, owed: { offers } }: Duty, nowMs: number): boolean {
    if (this.hurried) return true;
    // A run that was just claimed for its tasks has not had its chance yet, however old its last commit.
    if (offers.length > 0)
      return this.queues(head.run, nowMs) || nowMs - Math.max(head.timeMs, checkpointedMs) >= TIMING.lingerMs;
    return head.rests || this.overweight || nowMs - head.timeMs >= TIMING.lingerMs;
  }

  private isRipe(duty: Duty, nowMs: number): boolean {
    const { head, listedAt, checkpointedMs, owed } = duty;
    const sinceMs = nowMs - checkpointedMs;
    if (owed.offers.length > 0 && listedAt !== head) {
      if (
        sinceMs >= TIMING.lingerMs ||
        owed.offers.some((offer) => this.matcher.isCold(head.run, offer, nowMs))
      )
        return true;
    }
    if (!this.isQuiet(duty, nowMs)) return sinceMs >= TIMING.checkpointMs;
    return !duty.isBusy(nowMs) || sinceMs >= TIMING.lingerMs;
  }

  private settle(duty: Duty): void {
    duty.settling ??= this.writeBehind(duty)
      .catch((error: unknown) => {
        duty.listedAt = undefined;
        duty.notBeforeMs = this.context.clock.nowMs() + TIMING.lingerMs;
        logFailure(this.context, "a checkpoint failed", duty.head.run.id)(error);
      })
      .then(() => {
        duty.settling = undefined;
        duty.carryOut();
      });
  }

  private async writeBehind(duty: Duty): Promise<void> {
    const { clock, io } = this.context;
    // `committed` calls this from within a turn, which must end before its run can rest.
    await Promise.resolve();
    const quiet = this.isQuiet(duty, clock.nowMs());
    if (quiet && !duty.head.rests && !duty.isBusy(clock.nowMs())) await this.runs.rest(duty.head);
    // A statement is filed without a commit of the run's own, so nothing else would show that it was answered elsewhere.
    else if (quiet && duty.owed.statements && !(await this.runs.read(refOf(duty.head.run))))
      return this.release(duty);

    const { head } = duty;
    const { run } = head;
    const nowMs = clock.nowMs();
    const { offers, wakeAtMs } = (duty.owed = owed(run, nowMs));
    const busy = duty.isBusy(nowMs);
    const done = head.rests && !busy;
    duty.listedAt = head;
    this.matcher.withdraw(run.id);
    // Before the checkpoint, after which nobody may look at the run again.
    if (done && run.hasWaited)
      await io.dropWaits.add({ waiterId: run.id, belowEpoch: run.wait?.epoch ?? run.sequence + 1 });
    await checkpoint(this.context, head, offers, done ? wakeAtMs : nowMs + TIMING.graceMs);
    duty.checkpointedMs = nowMs;
    duty.listedStatus = statusOf(run);
    this.tellListed(run, offers);

    const marks = duty.marks.filter((position) => position <= head.position);
    await Promise.all(marks.map((position) => io.clearMark.add({ runId: run.id, position })));
    duty.marks = duty.marks.filter((position) => !marks.includes(position));

    const finished =
      done ||
      duty.overtakenAt > head.position ||
      (!head.own && nowMs - head.timeMs < TIMING.lingerMs && !busy);
    if (finished && duty.head === head && duty.listedAt === head && duty.marks.length === 0)
      this.release(duty);
  }

  private tellListed(run: Run, offers: readonly Offer[]): void {
    for (const offer of offers) {
      const lane = laneOfOffer(run, offer);
      this.matcher.listed(lane, rankOf(run));
      const posted = this.context.io.postNotice.add({ kind: "queued", lane, ...rankOf(run) });
      posted.catch(logFailure(this.context, "a notice was lost", run.id));
    }
  }
}
