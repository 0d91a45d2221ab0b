import { type Run, statusOf } from "../engine/run.js";
import type { ListCursor, ListQuery } from "../store/store.js";
import { type Context, logFailure } from "./context.js";
import { runBytes } from "./head.js";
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
    const found = cursors.map((): T[] => []);
    await inPages(cursors, async ({ runId }, index) => {
      const head = await this.runs.read(byId(query.namespace, runId)).catch((error: unknown) => {
        if (!(error instanceof UnreadableRun)) throw error;
        logFailure(this.context, "a listed run cannot be read", runId)(error);
      });
      if (!head) return 0;
      if (query.statuses.includes(statusOf(head.run))) found[index] = [summarize(head.run)];
      return runBytes(head.run);
    });
    return { found: found.flat(), next: listed.length > query.limit ? cursors.at(-1) : undefined };
  }
}
