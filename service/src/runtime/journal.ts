import { LRUCache } from "lru-cache";
import { apply } from "../engine/apply.js";
import type { Event } from "../engine/events.js";
import { addressOf } from "../engine/ids.js";
import { offersOf } from "../engine/owed.js";
import { LEDGER_PLAN } from "../engine/permits/granting.js";
import { blankRun, rootIdOf, type Run } from "../engine/run.js";
import { fromSnapshot } from "../engine/snapshot.js";
import {
  type CommitKey,
  type CommitRecord,
  type Insertion,
  StoreError,
  StoreRefusal,
} from "../store/store.js";
import type { Context } from "./context.js";
import type { Definitions } from "./definitions.js";
import { type Body, type Head, headerOf, rankOf } from "./head.js";
import { sleep } from "./host.js";
import { checkBody, FromNewerRelease, isNewerSnapshot } from "./newer-release.js";
import { nextPageSize } from "./pages.js";
import { TIMING } from "./timing.js";

/** What reading and replaying a commit costs besides its text, in bytes of text. */
const COMMIT_OVERHEAD_BYTES = 300;

/** What is stored for one run makes no sense. Other runs are not affected. */
export class UnreadableRun extends Error {
  override readonly name = "UnreadableRun";

  constructor(runId: string, cause: unknown) {
    super(`what is stored for run ${runId} cannot be read`, { cause });
  }
}

export interface Proposal {
  readonly run: Run;
  readonly events: readonly Event[];
  readonly timeMs: number;
  readonly rests: Body[3];
}

export function bodyOf(commit: CommitRecord): Body {
  const body = JSON.parse(commit.body) as Body;
  checkBody(commit.runId, body);
  return body;
}

function isKeyedChild({ origin }: Run): boolean {
  return origin.key !== undefined && origin.parent !== undefined;
}

/** What a call that failed says about an insert. */
function outcomeOf(error: unknown): Insertion {
  if (!(error instanceof StoreError)) throw error;
  return error instanceof StoreRefusal ? error : "unknown";
}

/** Reads and appends the commits of runs. */
export class Journal {
  private serial = 0;
  /** The runs that this replica has just tried to create, and found to have been deleted already. */
  private readonly deleted = new LRUCache<string, true>({ max: 10_000 });
  private warnedOfNewer = false;

  constructor(
    private readonly context: Context,
    private readonly definitions: Definitions,
  ) {}

  /** A ledger's journal may be trimmed just as its snapshot has been read. By a second try there is a newer one. */
  load(address: string): Promise<Head | undefined> {
    return this.loadOnce(address).catch((error: unknown) => {
      if (error instanceof UnreadableRun) return this.loadOnce(address);
      throw error;
    });
  }

  private async loadOnce(address: string): Promise<Head | undefined> {
    const stored = await this.context.io.readRun.add(address);
    if (!stored) return undefined;
    const start = await this.restore(stored.first, stored.hasSnapshot).catch(this.blame(stored.first.runId));
    return this.catchUp(start, stored.position);
  }

  /** Returns the same head if the journal ends there. It is known to reach `position`. */
  catchUp(head: Head, position = head.position): Promise<Head> {
    return this.replay(head, position)
      .catch(async (error: unknown) => {
        // A first commit that was stored again after its run's deletion need not fit the journal that is left.
        const tombstone =
          head.position === 0 &&
          isKeyedChild(head.run) &&
          !(error instanceof StoreError) &&
          (await this.tombstoneOf(head.run.id));
        if (!tombstone) throw error;
        return this.extend(head, tombstone, false);
      })
      .catch(this.blame(head.run.id));
  }

  wasDeleted(runId: string): boolean {
    return this.deleted.has(runId);
  }

  /** The commits from a position on, up to the first that is missing. */
  async read(runId: string, from: number, count: number): Promise<CommitRecord[]> {
    const { io } = this.context;
    const reads = Array.from({ length: count }, (_, offset) =>
      from + offset === 0
        ? io.readRun.add(addressOf(runId)).then((stored) => stored?.first)
        : io.readCommit.add({ runId, position: from + offset }),
    );
    const commits = await Promise.all(reads);
    const missing = commits.indexOf(undefined);
    return (missing === -1 ? commits : commits.slice(0, missing)) as CommitRecord[];
  }

  /** Fills the position after `base`, or creates the run. Returns undefined if another commit was first. */
  async append(base: Head | undefined, { run, events, timeMs, rests }: Proposal): Promise<Head | undefined> {
    const { io, replicaId } = this.context;
    const before = base?.run;
    const body = JSON.stringify([
      before?.sequence ?? 0,
      before?.stepIndex ?? 0,
      timeMs,
      rests,
      events,
    ] satisfies Body);
    const position = base ? base.position + 1 : 0;
    const journalBytes = (base?.journalBytes ?? 0) + body.length + COMMIT_OVERHEAD_BYTES;
    const snapshot = base?.snapshot ?? { journalBytes: 0, bytes: 0 };
    const head: Head = {
      run,
      position,
      timeMs,
      rests: !!rests,
      deleted: rests === "deleted",
      own: true,
      journalBytes,
      snapshot,
    };
    const soonMs = timeMs + TIMING.graceMs;
    const commit: CommitRecord = {
      runId: run.id,
      position,
      namespace: run.origin.namespace,
      writer: replicaId,
      serial: ++this.serial,
      news: run.newsSequence > (before?.sequence ?? 0),
      body,
      // The header may say that nothing is owed, so the commit itself must be findable until it says otherwise.
      markMs: head.deleted ? timeMs + TIMING.tombstoneMs : base?.rests ? soonMs : undefined,
    };
    const insert = (): Promise<Insertion> =>
      base
        ? io.insertCommit.add(commit)
        : io.insertRun.add({
            header: isQueuedAtBirth(head)
              ? headerOf(head, offersOf(run, timeMs), undefined)
              : headerOf(head, [], soonMs),
            first: commit,
            workflowName: run.plan.name,
            labels: run.origin.labels,
            parentId: run.origin.parent?.id,
            rootId: rootIdOf(run),
            ...rankOf(run),
          });
    return (await this.win(commit, insert, run)) ? head : undefined;
  }

  /** Deals with a mark whose run is gone. That of a tombstone says when the journal may go too, after what `first` deletes. */
  async tidy(mark: CommitKey, first: (tombstone: CommitRecord) => Promise<void>): Promise<void> {
    const { io } = this.context;
    const commit = await io.readCommit.add(mark);
    if (!commit || bodyOf(commit)[3] !== "deleted") return io.clearMark.add(mark);
    await first(commit);
    await io.eraseRun.add(mark.runId);
    await io.eraseJournal.add(mark);
  }

  /** After an unknown outcome, absence proves nothing: resend until the position is filled, then see by whom. */
  private async win(commit: CommitRecord, insert: () => Promise<Insertion>, run: Run): Promise<boolean> {
    const { host } = this.context;
    const untilMs = host.monotonicMs() + TIMING.resendMs;
    for (let tries = 0; !this.context.closed && host.monotonicMs() < untilMs; tries++) {
      const outcome = await insert().catch(outcomeOf);
      // The refusal of a later try says nothing of an earlier one, which may hold a lease that a worker should get.
      if (outcome instanceof StoreRefusal && tries === 0) throw outcome;
      const won = await this.verdict(commit, outcome, tries, run).catch(outcomeOf);
      // Past the limit, the position may have been free only because its run was deleted and its journal erased.
      if (typeof won === "boolean" && host.monotonicMs() < untilMs) return won;
      await sleep(host, Math.min(20 * 2 ** tries, 500));
    }
    throw new StoreError("the replica gave up on a commit whose outcome the database has not told");
  }

  /** Whether the commit has won its position, if that can be told yet. */
  private async verdict(
    commit: CommitRecord,
    outcome: Insertion,
    tries: number,
    run: Run,
  ): Promise<boolean | undefined> {
    if (outcome === "unknown") return undefined;
    if (outcome !== "inserted") {
      if (tries === 0) return false;
      const [winner] = await this.read(commit.runId, commit.position, 1);
      if (!winner) return undefined;
      const own = winner.writer === commit.writer && winner.serial === commit.serial;
      if (!own) return false;
    }
    // Deleting a run with a key frees its address at once. So an insert can succeed although an earlier try of it, or
    // another replica that derived the same id for a child, has created this very run before.
    const mayBeOld =
      commit.position === 0 && (isKeyedChild(run) || (tries > 0 && run.origin.key !== undefined));
    if (!mayBeOld || !(await this.tombstoneOf(run.id))) return true;
    // The next load meets the tombstone, and erases the header again.
    this.deleted.set(run.id, true);
    return false;
  }

  /** The last commit of a deleted run. Nothing is replayed, so it does not matter what the first commit holds. */
  private async tombstoneOf(runId: string): Promise<CommitRecord | undefined> {
    let last: CommitRecord | undefined;
    for (let size = 1, full = true; full;) {
      const commits = await this.read(runId, (last?.position ?? 0) + 1, size);
      last = commits.at(-1) ?? last;
      full = commits.length === size;
      size = nextPageSize(
        size,
        commits.reduce((sum, { body }) => sum + body.length, 0),
      );
    }
    return last && bodyOf(last)[3] === "deleted" ? last : undefined;
  }

  private blame(runId: string): (error: unknown) => never {
    return (error) => {
      if (error instanceof StoreError) throw error;
      if (!(error instanceof FromNewerRelease)) throw new UnreadableRun(runId, error);
      if (!this.warnedOfNewer)
        this.context.log.warn(
          { reason: error.message },
          "some runs need a newer release; upgrade this replica",
        );
      this.warnedOfNewer = true;
      throw error;
    };
  }

  private async restore(first: CommitRecord, hasSnapshot: boolean): Promise<Head> {
    const [dispatched] = bodyOf(first)[4];
    if (dispatched?.type !== "runDispatched") throw new Error("its history does not begin with its dispatch");
    const plan = await this.definitions.byHash(first.namespace, dispatched.definitionHash);
    if (!plan) throw new Error("its definition is missing");
    const found = hasSnapshot ? await this.context.io.readSnapshot.add(first.runId) : undefined;
    const newer = found && isNewerSnapshot(found);
    // Any other run can be replayed from its start, but a ledger's journal may have been trimmed.
    if (newer && plan === LEDGER_PLAN)
      throw new FromNewerRelease("a ledger has a snapshot that this replica cannot use");
    const restored = found && !newer ? fromSnapshot(found.text, plan) : undefined;
    const stored = restored && found;
    const [commit] = stored ? await this.read(first.runId, stored.position, 1) : [first];
    if (!commit) throw new Error("its snapshot is ahead of its journal");
    const run = restored ?? blankRun(first.runId, plan, dispatched.origin);
    const snapshot = { journalBytes: 0, bytes: stored?.text.length ?? 0 };
    return this.extend({ run, journalBytes: 0, snapshot }, commit, !stored);
  }

  private async replay(start: Head, position: number): Promise<Head> {
    let head = start;
    // A mere check that the head is current reads one position. Anything else most likely has a few more.
    let size =
      head.own && position === head.position ? 1 : Math.min(Math.max(position - head.position, 0) + 2, 32);
    for (;;) {
      const from = head;
      const commits = await this.read(head.run.id, head.position + 1, size);
      for (const commit of commits) head = this.extend(head, commit, true);
      if (commits.length < size) break;
      size = nextPageSize(size, head.journalBytes - from.journalBytes);
    }
    if (head.position < position) throw new Error(`its journal lacks position ${String(head.position + 1)}`);
    return head;
  }

  private extend(
    head: Pick<Head, "run" | "journalBytes" | "snapshot">,
    commit: CommitRecord,
    fold: boolean,
  ): Head {
    const [, , timeMs, rests, events] = bodyOf(commit);
    return {
      run: fold ? events.reduce((run, event) => apply(run, event, timeMs), head.run) : head.run,
      position: commit.position,
      timeMs,
      rests: !!rests,
      deleted: rests === "deleted",
      own: commit.writer === this.context.replicaId,
      journalBytes: head.journalBytes + (fold ? commit.body.length + COMMIT_OVERHEAD_BYTES : 0),
      snapshot: head.snapshot,
    };
  }
}

/** The insert that created the run listed its task too, so it needs no checkpoint. */
export function isQueuedAtBirth({ position, rests, run }: Head): boolean {
  return position === 0 && rests && !run.end;
}
