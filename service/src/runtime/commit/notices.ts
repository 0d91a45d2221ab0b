import { LRUCache } from "lru-cache";
import { entityOf } from "../../engine/entity.js";
import { addressOf } from "../../engine/support/ids.js";
import type { CommitKey } from "../../store/store.js";
import type { Cache } from "../support/cache.js";
import { type Context, postNotice } from "../support/context.js";
import { TIMING } from "../support/timing.js";
import type { AnyRevision } from "./revision.js";

const MOST_RUNS = 50_000;

/**
 * Tells the other replicas of commits. Most runs are known only to the replica that created them, so it says nothing of
 * those until another replica has read the run and said so.
 */
export class CommitNotices {
  /** True for a live run that only this replica knows. False where another said that it has read the run. */
  private readonly unshared = new LRUCache<string, boolean>({ max: MOST_RUNS });

  constructor(
    private readonly context: Context,
    private readonly cache: Cache<AnyRevision>,
  ) {}

  committed(revision: AnyRevision, before: AnyRevision | undefined): void {
    const { id } = entityOf(revision);
    if (!before && revision.run && !this.unshared.has(id)) this.unshared.set(id, true);
    if (before && !this.unshared.peek(id)) this.tell(revision, before.run?.sequence ?? 0);
    if (revision.run?.end) this.unshared.delete(id);
  }

  /** This replica has read commits of the run. With `loaded`, it did not have the run before. */
  caughtUp({ run, position, timeMs, own }: AnyRevision, loaded: boolean): void {
    if (!run) return;
    this.unshared.delete(run.id);
    // The creator of a run that has long been quiet has dropped it from its cache, and tells of all its later commits.
    const mayBeUnshared = !own && !run.end && this.context.clock.nowMs() - timeMs < 2 * TIMING.cacheMs;
    if (loaded && mayBeUnshared) postNotice(this.context, { kind: "read", runId: run.id, position });
  }

  readElsewhere({ runId, position }: CommitKey): void {
    this.unshared.set(runId, false);
    const revision = this.cache.peek(addressOf(runId));
    if (revision?.own && revision.position > position) this.tell(revision, 0);
  }

  /** Any run may have been read elsewhere unnoticed. */
  shareAll(): void {
    this.unshared.clear();
  }

  private tell(revision: AnyRevision, afterSequence: number): void {
    const news = (revision.run?.newsSequence ?? 0) > afterSequence;
    postNotice(this.context, {
      kind: "committed",
      runId: entityOf(revision).id,
      position: revision.position,
      news,
    });
  }
}
