import { applyAll, type Entity, entityOf, LEDGER_DEFINITION } from "../../engine/entity.js";
import { EMPTY_LEDGER } from "../../engine/ledger/ledger.js";
import { blankRun } from "../../engine/model/blank-run.js";
import { fromSnapshot } from "../../engine/snapshot.js";
import { addressOf } from "../../engine/support/ids.js";
import { type CommitKey, type CommitRecord, StoreError } from "../../store/store.js";
import type { Definitions } from "../catalog/definitions.js";
import type { Context } from "../support/context.js";
import { FromNewerRelease, isNewerSnapshot } from "../support/newer-release.js";
import { nextPageSize } from "../support/pages.js";
import { bodyOf, replayBytes } from "./body.js";
import { type AnyRevision, type Position, revisionOf } from "./revision.js";

/** What is stored for one run makes no sense. Other runs are not affected. */
export class UnreadableRun extends Error {
  override readonly name = "UnreadableRun";

  constructor(runId: string, cause: unknown) {
    super(`what is stored for run ${runId} cannot be read`, { cause });
  }
}

export function isKeyedChild({ origin }: Entity): boolean {
  return origin.key !== undefined && origin.parent !== undefined;
}

/** Reads the commits of runs, and replays them. */
export class Journal {
  private warnedOfNewer = false;

  constructor(
    private readonly context: Context,
    private readonly definitions: Definitions,
  ) {}

  /** A ledger's journal may be trimmed just as its snapshot has been read. By a second try there is a newer one. */
  load(address: string): Promise<AnyRevision | undefined> {
    return this.loadOnce(address).catch((error: unknown) => {
      if (error instanceof UnreadableRun) return this.loadOnce(address);
      throw error;
    });
  }

  private async loadOnce(address: string): Promise<AnyRevision | undefined> {
    const stored = await this.context.io.readRun.add(address);
    if (!stored) return undefined;
    const start = await this.restore(stored.first, stored.hasSnapshot).catch(this.blame(stored.first.runId));
    return this.catchUp(start, stored.position);
  }

  /** Returns the same revision if the journal ends there. It is known to reach `position`. */
  catchUp(revision: AnyRevision, position = revision.position): Promise<AnyRevision> {
    return this.replay(revision, position)
      .catch(async (error: unknown) => {
        // A first commit that was stored again after its run's deletion need not fit the journal that is left.
        const tombstone =
          revision.position === 0 &&
          isKeyedChild(entityOf(revision)) &&
          !(error instanceof StoreError) &&
          (await this.tombstoneOf(entityOf(revision).id));
        if (!tombstone) throw error;
        return this.extend(entityOf(revision), revision, tombstone, false);
      })
      .catch(this.blame(entityOf(revision).id));
  }

  /** The run as it was at a position. It goes on from `earlier`, if there is one. */
  async loadAt(runId: string, position: number, earlier?: AnyRevision): Promise<AnyRevision> {
    const start = async (): Promise<AnyRevision> => {
      const stored = await this.context.io.readRun.add(addressOf(runId));
      if (stored?.first.runId !== runId) throw new Error("its first commit is gone");
      return this.restore(stored.first, stored.hasSnapshot, position);
    };
    return (earlier ? Promise.resolve(earlier) : start())
      .then((revision) => this.replay(revision, position, position))
      .catch(this.blame(runId));
  }

  /** The run as it was dispatched. */
  asDispatched(first: CommitRecord): Promise<AnyRevision> {
    return this.restore(first, false).catch(this.blame(first.runId));
  }

  /** The revision after the commit that follows this one. */
  after(revision: AnyRevision, commit: CommitRecord): AnyRevision {
    return this.extend(entityOf(revision), revision, commit, true);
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

  /** Deals with a reminder whose run is gone. That of a tombstone says when the journal may go too, after what `first` deletes. */
  async tidy(reminder: CommitKey, first: (tombstone: CommitRecord) => Promise<void>): Promise<void> {
    const { io } = this.context;
    const commit = await io.readCommit.add(reminder);
    if (!commit || bodyOf(commit).rests !== "deleted") return io.clearReminder.add(reminder);
    await first(commit);
    await io.eraseRun.add(reminder.runId);
    await io.eraseJournal.add(reminder);
  }

  /** The last commit of a deleted run. Nothing is replayed, so it does not matter what the first commit holds. */
  async tombstoneOf(runId: string): Promise<CommitRecord | undefined> {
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
    return last && bodyOf(last).rests === "deleted" ? last : undefined;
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

  private async blankOf(first: CommitRecord): Promise<Entity> {
    const [dispatched] = bodyOf(first).events;
    if (dispatched?.type !== "runDispatched") throw new Error("its history does not begin with its dispatch");
    const { definitionHash, origin } = dispatched;
    if (definitionHash === LEDGER_DEFINITION) return { ...EMPTY_LEDGER, id: first.runId, origin };
    const plan = await this.definitions.byHash(first.namespace, definitionHash);
    if (!plan) throw new Error("its definition is missing");
    return blankRun(first.runId, plan, origin);
  }

  private async restore(first: CommitRecord, hasSnapshot: boolean, last = Infinity): Promise<AnyRevision> {
    const blank = await this.blankOf(first);
    const found = hasSnapshot ? await this.context.io.readSnapshot.add(first.runId) : undefined;
    const newer = found && isNewerSnapshot(found);
    // A run can be replayed from its start, but a ledger's journal may have been trimmed.
    if (newer && blank.kind === "ledger")
      throw new FromNewerRelease("a ledger has a snapshot that this replica cannot use");
    const restored = found && !newer && found.position <= last ? fromSnapshot(found.text, blank) : undefined;
    const stored = restored && found;
    const [commit] = stored ? await this.read(first.runId, stored.position, 1) : [first];
    if (!commit) throw new Error("its snapshot is ahead of its journal");
    const snapshot = { journalBytes: 0, bytes: stored?.text.length ?? 0 };
    return this.extend(restored ?? blank, { journalBytes: 0, snapshot }, commit, !stored);
  }

  private async replay(start: AnyRevision, position: number, last = Infinity): Promise<AnyRevision> {
    let revision = start;
    // A mere check that the revision is current reads one position. Anything else most likely has a few more.
    let size =
      revision.own && position === revision.position
        ? 1
        : Math.min(Math.max(position - revision.position, 0) + 2, 32);
    for (;;) {
      const from = revision;
      const commits = await this.read(
        entityOf(revision).id,
        revision.position + 1,
        Math.min(size, last - revision.position),
      );
      for (const commit of commits) revision = this.after(revision, commit);
      if (commits.length < size) break;
      size = nextPageSize(size, revision.journalBytes - from.journalBytes);
    }
    if (revision.position < position)
      throw new Error(`its journal lacks position ${String(revision.position + 1)}`);
    return revision;
  }

  private extend(
    entity: Entity,
    { journalBytes, snapshot }: Pick<Position, "journalBytes" | "snapshot">,
    commit: CommitRecord,
    fold: boolean,
  ): AnyRevision {
    const { timeMs, rests, events } = bodyOf(
      commit,
      fold && entity.kind === "run" ? entity.state : undefined,
    );
    return revisionOf(fold ? applyAll(entity, events, timeMs) : entity, {
      position: commit.position,
      timeMs,
      rests: !!rests,
      deleted: rests === "deleted",
      own: commit.writer === this.context.replicaId,
      journalBytes: journalBytes + (fold ? replayBytes(commit.body, events) : 0),
      snapshot,
    });
  }
}
