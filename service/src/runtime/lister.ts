import { type Run, statusOf } from "../engine/run.js";
import type { ListCursor, ListQuery } from "../store/store.js";
import { type Context, logFailure } from "./context.js";
import { byId } from "./jobs.js";
import { UnreadableRun } from "./journal.js";
import type { Keeper } from "./keeper.js";
import { inPages } from "./pages.js";
import type { Runs } from "./runs.js";

/** Finds runs by their headers, and shows each as it is now. */
export class Lister {
  constructor(
    private readonly context: Context,
    private readonly runs: Runs,
    private readonly keeper: Keeper,
  ) {}

  /** `summarize` is applied at once, so that a page never holds the states of all its runs. */
  async list<T>(
    query: ListQuery,
    summarize: (run: Run) => T,
  ): Promise<{ found: T[]; next: ListCursor | undefined }> {
    await this.keeper.flushStatuses(query.namespace);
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
      const head = await this.runs.read(byId(namespace, runId)).catch((error: unknown) => {
        if (!(error instanceof UnreadableRun)) throw error;
        logFailure(this.context, "a listed run cannot be read", runId)(error);
      });
      if (!head) return undefined;
      if (matches(head.run)) found[index] = [summarize(head.run)];
      return head.run;
    });
    return found.flat();
  }
}
