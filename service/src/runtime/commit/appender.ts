import { LRUCache } from "lru-cache";
import { type Entity, entityOf, LEDGER_DEFINITION, type StoredEvent } from "../../engine/entity.js";
import { owed } from "../../engine/owed.js";
import {
  type CommitRecord,
  type Insertion,
  type RunRecord,
  StoreError,
  StoreRefusal,
} from "../../store/store.js";
import type { Context } from "../support/context.js";
import { sleep } from "../support/host.js";
import { TIMING } from "../support/timing.js";
import { type Body, bodyText, replayBytes } from "./body.js";
import { isKeyedChild, Journal } from "./journal.js";
import { type AnyRevision, headerOf, revisionOf } from "./revision.js";

/** What a commit means for the finding of its run after a crash. */
export interface Terms {
  readonly rests: Body["rests"];
  /** The header may say that nothing is owed, so the commit itself must be findable until it says otherwise. */
  readonly reminds: boolean;
}

export interface Proposal extends Terms {
  readonly entity: Entity;
  readonly events: readonly StoredEvent[];
  readonly timeMs: number;
}

function runRecordOf(revision: AnyRevision, first: CommitRecord): RunRecord {
  const { run, timeMs } = revision;
  const { id, origin } = entityOf(revision);
  const todo = run && restsAtBirth(revision) ? owed(run, timeMs) : undefined;
  return {
    header: headerOf(revision, todo?.offers ?? [], todo ? todo.wakeAtMs : timeMs + TIMING.graceMs),
    first,
    workflowName: run?.plan.name ?? LEDGER_DEFINITION,
    labels: origin.labels,
    parentId: origin.parent?.id,
    rootId: origin.parent?.rootId ?? id,
    priority: run?.plan.priority ?? 0,
    createdUs: origin.createdUs,
  };
}

/** What a call that failed says about an insert. */
function outcomeOf(error: unknown): Insertion {
  if (!(error instanceof StoreError)) throw error;
  return error instanceof StoreRefusal ? error : "unknown";
}

/** Adds commits to journals, and finds out whether each has won its position. */
export class Appender {
  private serial = 0;
  /** The runs that this replica has just tried to create, and found to have been deleted already. */
  private readonly deleted = new LRUCache<string, true>({ max: 10_000 });

  constructor(
    private readonly context: Context,
    private readonly journal: Journal,
  ) {}

  wasDeleted(runId: string): boolean {
    return this.deleted.has(runId);
  }

  /** Fills the position after `base`, or creates the run. Returns undefined if another commit was first. */
  async append(base: AnyRevision | undefined, proposal: Proposal): Promise<AnyRevision | undefined> {
    const { io, replicaId } = this.context;
    const { entity, events, timeMs, rests, reminds } = proposal;
    const { sequence = 0, stepIndex = 0 } = base?.run ?? {};
    const body = bodyText({ sequence, stepIndex, timeMs, rests, events }, base?.run?.state);
    const revision = revisionOf(entity, {
      position: base ? base.position + 1 : 0,
      timeMs,
      rests: !!rests,
      deleted: rests === "deleted",
      own: true,
      journalBytes: (base?.journalBytes ?? 0) + replayBytes(body, events),
      snapshot: base?.snapshot ?? { journalBytes: 0, bytes: 0 },
    });
    const commit: CommitRecord = {
      runId: entity.id,
      position: revision.position,
      namespace: entity.origin.namespace,
      writer: replicaId,
      serial: ++this.serial,
      body,
      reminderMs: revision.deleted
        ? timeMs + TIMING.tombstoneMs
        : reminds
          ? timeMs + TIMING.graceMs
          : undefined,
    };
    const insert = (): Promise<Insertion> =>
      base ? io.insertCommit.add(commit) : io.insertRun.add(runRecordOf(revision, commit));
    return (await this.win(commit, insert, entity)) ? revision : undefined;
  }

  /** After an unknown outcome, absence proves nothing: resend until the position is filled, then see by whom. */
  private async win(
    commit: CommitRecord,
    insert: () => Promise<Insertion>,
    entity: Entity,
  ): Promise<boolean> {
    const { host } = this.context;
    const untilMs = host.monotonicMs() + TIMING.resendMs;
    for (let tries = 0; !this.context.closed && host.monotonicMs() < untilMs; tries++) {
      const outcome = await insert().catch(outcomeOf);
      // The refusal of a later try says nothing of an earlier one, which may hold a lease that a worker should get.
      if (outcome instanceof StoreRefusal && tries === 0) throw outcome;
      const isPlain = outcome === "inserted" && commit.position > 0;
      const won = isPlain || (await this.verdict(commit, outcome, tries, entity).catch(outcomeOf));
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
    entity: Entity,
  ): Promise<boolean | undefined> {
    if (outcome === "unknown") return undefined;
    if (outcome !== "inserted") {
      if (tries === 0) return false;
      const [winner] = await this.journal.read(commit.runId, commit.position, 1);
      if (!winner) return undefined;
      const own = winner.writer === commit.writer && winner.serial === commit.serial;
      if (!own) return false;
    }
    // Deleting a run with a key frees its address at once. So an insert can succeed although an earlier try of it, or
    // another replica that derived the same id for a child, has created this very run before.
    const mayBeOld =
      commit.position === 0 && (isKeyedChild(entity) || (tries > 0 && entity.origin.key !== undefined));
    if (!mayBeOld || !(await this.journal.tombstoneOf(entity.id))) return true;
    // The next load meets the tombstone, and erases the header again.
    this.deleted.set(entity.id, true);
    return false;
  }
}

/** The insert that created the run has told its header all that the run owes, so nobody need track it. */
export function restsAtBirth({ position, rests, run }: AnyRevision): boolean {
  return position === 0 && rests && !run?.end;
}
