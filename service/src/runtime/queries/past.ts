import { LRUCache } from "lru-cache";
import type { CommitRecord } from "../../store/store.js";
import { type Body, bodyOf } from "../commit/body.js";
import type { Journal } from "../commit/journal.js";
import type { Revision } from "../commit/revision.js";
import { isShortened, objectLength } from "../commit/shortening.js";
import { entityHeapBytes } from "../support/footprint.js";
import type { Host } from "../support/host.js";
import { TIMING } from "../support/timing.js";

const MAX_BYTES = 64 * 1024 * 1024;
/** A reader may come back for a part of its last page, or of the one before. */
const KEPT_PER_RUN = 3;

function weightOf(revisions: readonly Revision[]): number {
  const bytes = revisions.reduce(
    (sum, { run }) => sum + entityHeapBytes(run),
    revisions[0]?.run.plan.heapBytes ?? 1,
  );
  return Math.min(bytes, MAX_BYTES / 2);
}

/** Runs as they once were. It keeps the last few that it has replayed, so that a reader who goes on costs no second replay. */
export class Past {
  private readonly replayed: LRUCache<string, readonly Revision[]>;

  constructor(
    host: Host,
    private readonly journal: Journal,
  ) {
    this.replayed = new LRUCache({
      maxSize: MAX_BYTES,
      sizeCalculation: weightOf,
      ttl: TIMING.cacheMs,
      ttlResolution: 0,
      perf: { now: () => host.monotonicMs() },
    });
  }

  /** What consecutive commits hold, with every event whole. It stops once shortened events have added `maxBytes`. */
  async bodiesOf(commits: readonly CommitRecord[], maxBytes: number): Promise<Body[]> {
    const bodies: Body[] = [];
    let revision: Revision | undefined;
    let bytes = 0;
    for (const commit of commits) {
      let body = bodyOf(commit, revision?.run.state);
      if (!revision && body.events.some(isShortened)) {
        revision = await this.at(commit.runId, commit.position - 1);
        body = bodyOf(commit, revision.run.state);
      }
      bodies.push(body);
      if (!revision) continue;
      revision = this.journal.after(revision, commit) as Revision;
      for (const event of body.events) bytes += objectLength(event);
      if (bytes >= maxBytes) break;
    }
    if (revision) this.keep(revision);
    return bodies;
  }

  dropStale(): void {
    this.replayed.purgeStale();
  }

  private async at(runId: string, position: number): Promise<Revision> {
    const earlier = this.replayed
      .get(runId)
      ?.filter((revision) => revision.position <= position)
      .sort((a, b) => b.position - a.position)[0];
    return this.keep((await this.journal.loadAt(runId, position, earlier)) as Revision);
  }

  private keep(revision: Revision): Revision {
    const { id } = revision.run;
    const others = this.replayed.get(id)?.filter(({ position }) => position !== revision.position) ?? [];
    this.replayed.set(id, [revision, ...others].slice(0, KEPT_PER_RUN));
    return revision;
  }
}
