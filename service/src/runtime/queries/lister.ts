import { type Run, statusOf } from "../../engine/model/run.js";
import type { ListCursor, ListQuery } from "../../store/store.js";
import { UnreadableRun } from "../commit/journal.js";
import { byId } from "../commit/refs.js";
import type { Runs } from "../commit/runs.js";
import type { Tracker } from "../recovery/tracker.js";
import { type Context, logFailure } from "../support/context.js";
import { inPages } from "../support/pages.js";

/** Finds runs by their headers, and shows each as it is now. */
export class Lister {
  constructor(
    private readonly context: Context,
    private readonly runs: Runs,
    private readonly tracker: Tracker,
  ) {}

  /** `summarize` is applied at once, so that a page never holds the states of all its runs. */
  async list<T>(
    query: ListQuery,
    summarize: (run: Run) => T,
  ): Promise<{ found: T[]; next: ListCursor | undefined }> {
    await this.tracker.flushStatuses(query.namespace);
    const listed = await this.context.store.listRuns({ ...query, limit: query.limit + 1 });
    const cursors = listed.slice(0, query.limit);
    const found = await this.show(
      query.namespace,
      cursors.map(({ runId }) => runId),
      (run) => query.statuses.includes(statusOf(run)) && (!query.undoFailed || run.undo.failed.size > 0),
      summarize,
    );
    return { found, next: listed.length > query.limit ? cursors.at(-1) : undefined };
  }

  /** Those of the runs that exist, can be read, and still match: their headers may lag. */
  async show<T>(
    namespace: string,
    runIds: readonly string[],
    matches: (run: Run) => boolean,
    summarize: (run: Run) => T,
  ): Promise<T[]> {
    const found = runIds.map((): T[] => []);
    await inPages(runIds, async (runId, index) => {
      const revision = await this.runs.read(byId(namespace, runId)).catch((error: unknown) => {
        if (!(error instanceof UnreadableRun)) throw error;
        logFailure(this.context, "a listed run cannot be read", runId)(error);
      });
      if (!revision) return undefined;
      if (matches(revision.run)) found[index] = [summarize(revision.run)];
      return revision.run;
    });
    return found.flat();
  }
}
