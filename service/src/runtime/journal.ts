import { apply } from "../engine/apply.js";
import type { Event } from "../engine/events.js";
import { addressOf } from "../engine/ids.js";
import { offersOf } from "../engine/owed.js";
import { blankRun, rootIdOf, type Run } from "../engine/run.js";
import { fromSnapshot } from "../engine/snapshot.js";
import { type CommitKey, type CommitRecord, type Insertion, StoreError } from "../store/store.js";
import type { Context } from "./context.js";
import type { Definitions } from "./definitions.js";
import { type Body, type Head, headerOf, rankOf } from "./head.js";
import { sleep } from "./host.js";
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
  return JSON.parse(commit.body) as Body;
}

function blame(runId: string): (error: unknown) => never {
  return (error) => {
    throw error instanceof StoreError ? error : new UnreadableRun(runId, error);
  };
}

/** Reads and appends the commits of runs. */
export class Journal {
  private serial = 0;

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
    const start = await this.restore(stored.first, stored.hasSnapshot).catch(blame(stored.first.runId));
    return this.catchUp(start, stored.position);
  }

  /** Returns the same head if the journal ends there. It is known to reach `position`. */
  catchUp(head: Head, position = head.position): Promise<Head> {
    return this.replay(head, position).catch(blame(head.run.id));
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
    return (await this.win(commit, insert)) ? head : undefined;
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
  private async win(commit: CommitRecord, insert: () => Promise<Insertion>): Promise<boolean> {
    for (let tries = 0; !this.context.closed; tries++) {
      try {
        const outcome = await insert();
        if (outcome === "inserted") return true;
        if (outcome === "taken") {
          if (tries === 0) return false;
          const [winner] = await this.read(commit.runId, commit.position, 1);
          if (winner) return winner.writer === commit.writer && winner.serial === commit.serial;
        }
      } catch (error) {
        if (!(error instanceof StoreError)) throw error;
      }
      await sleep(this.context.host, Math.min(20 * 2 ** tries, 500));
    }
    throw new StoreError("the replica closed before the database answered");
  }

  private async restore(first: CommitRecord, hasSnapshot: boolean): Promise<Head> {
    const [dispatched] = bodyOf(first)[4];
    if (dispatched?.type !== "runDispatched") throw new Error("its history does not begin with its dispatch");
    const plan = await this.definitions.byHash(first.namespace, dispatched.definitionHash);
    if (!plan) throw new Error("its definition is missing");
    const found = hasSnapshot ? await this.context.io.readSnapshot.add(first.runId) : undefined;
    const restored = found && fromSnapshot(found.text, plan);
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
