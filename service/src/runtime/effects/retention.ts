import { RunStatus } from "@weir/sdk/proto";
import { isFinal, rootIdOf, type Run } from "../../engine/model/run.js";
import { owed } from "../../engine/owed.js";
import { Refusal } from "../../engine/support/errors.js";
import { addressOf } from "../../engine/support/ids.js";
import type { ListCursor } from "../../store/store.js";
import type { Settings } from "../catalog/settings.js";
import { keepAddress } from "../commit/headers.js";
import { byId, type RunRef, unknownRun } from "../commit/refs.js";
import type { Revision } from "../commit/revision.js";
import type { Runs } from "../commit/runs.js";
import { type Context, logFailure } from "../support/context.js";
import { inPages } from "../support/pages.js";
import type { Ledgers } from "./ledgers.js";

const RETENTION = "retention";
const PAGE = 500;
const ENDED = [RunStatus.COMPLETED, RunStatus.FAILED, RunStatus.CANCELLED];
const LONGEST_PAUSE_MS = 600_000;

/** Whether a run that has failed, and so may be retried, still has a say in what is deleted. */
type Counts = (failed: Run) => boolean;

function isOpen(run: Run, counts: Counts): boolean {
  return !run.end || (!isFinal(run) && counts(run));
}

/** Deletes ended runs, on request or when their namespace has kept them long enough. */
export class Retention {
  private readonly sweptMs = new Map<string, number>();

  constructor(
    private readonly context: Context,
    private readonly runs: Runs,
    private readonly settings: Settings,
    private readonly ledgers: Ledgers,
  ) {}

  keepForMs(namespace: string): number | undefined {
    return this.settings.of<number>(RETENTION, namespace).get("");
  }

  set(namespace: string, keepForMs: number | undefined): Promise<void> {
    return this.settings.put({ kind: RETENTION, namespace, key: "", value: keepForMs });
  }

  async delete(ref: RunRef): Promise<void> {
    const revision = await this.runs.read(ref);
    if (!revision) throw unknownRun(ref);
    // Failed runs that need each other could otherwise never be deleted.
    const reason = await this.deleteUnlessNeeded(revision, () => isFinal(revision.run));
    if (reason) throw new Refusal("precondition", `run ${revision.run.id} cannot be deleted yet: ${reason}`);
  }

  async sweep(): Promise<void> {
    for (const namespace of this.settings.namespacesWith(RETENTION)) {
      const nowMs = this.context.clock.nowMs();
      const pauseMs = Math.min((this.keepForMs(namespace) ?? Infinity) / 10, LONGEST_PAUSE_MS);
      if (nowMs - (this.sweptMs.get(namespace) ?? 0) < pauseMs) continue;
      this.sweptMs.set(namespace, nowMs);
      await this.sweepOne(namespace, nowMs);
    }
  }

  private async sweepOne(namespace: string, nowMs: number): Promise<void> {
    const { context } = this;
    // Asked again for each run, so that raising or ending the retention stops a pass that is under way.
    const cutoffMs = (): number => Math.max(0, nowMs - (this.keepForMs(namespace) ?? Infinity));
    // A compensation that has failed is still owed, and only its run can try it again.
    const isKept = ({ end, undo }: Run): boolean => !end || end.timeMs > cutoffMs() || undo.failed.size > 0;
    // A run ends after it was created, so the index of lists finds the expired ones too.
    for (
      let after: ListCursor | undefined = { createdUs: (cutoffMs() + 1) * 1000, runId: "" };
      after && !context.closed;
    ) {
      const query = { namespace, statuses: ENDED, labels: [], endedByMs: cutoffMs(), limit: PAGE };
      const page: ListCursor[] = await context.store.listRuns({ ...query, after });
      await inPages(page, async ({ runId }) => {
        const revision = await this.runs.read(byId(namespace, runId));
        if (revision && !isKept(revision.run)) await this.deleteUnlessNeeded(revision, isKept);
        return revision?.run;
      }).catch(logFailure(context, "an expired run could not be deleted"));
      after = page[PAGE - 1];
    }
  }

  /** Returns why it did not. */
  private async deleteUnlessNeeded(revision: Revision, counts: Counts): Promise<string | undefined> {
    const { run } = revision;
    const reason = await this.needFor(run, counts);
    if (reason) return reason;
    if (!(await this.runs.delete(revision))) return "it changed just now";
    // After a crash here, the ledger goes when the root's journal does.
    if (!run.origin.parent && run.memberships.size + run.family.children.size > 0)
      await this.ledgers.deleteTree(run.origin.namespace, run.id);
    return undefined;
  }

  private async needFor(run: Run, counts: Counts): Promise<string | undefined> {
    if (!run.end) return "it is live; cancel it first";
    if (run.attempts.loads.length > 0) return "an attempt that it revoked has yet to end";
    if (owed(run, 0).effects.length > 0) return "it is still passing on its end";
    const { namespace, parent } = run.origin;
    const address = addressOf(run.id);
    const edges = await Promise.all(
      [address, keepAddress(address)].map((each) => this.context.io.readEdges.add(each)),
    );
    const waiters = edges.flat().map(({ waiterId }) => waiterId);
    for (const id of new Set([...(parent ? [parent.id, rootIdOf(run)] : []), ...waiters])) {
      const other = id === run.id ? undefined : await this.runs.read(byId(namespace, id));
      if (other && isOpen(other.run, counts))
        return `run ${id}, which is live or may be retried, ${waiters.includes(id) ? "waits for" : "started"} it`;
    }
    const descendant = await this.openDescendant(run, counts);
    return descendant && `its descendant ${descendant} is live or may be retried; cancel with cascade first`;
  }

  /** A cascade and a tree's budget reach a run only through its ancestors. */
  private async openDescendant(run: Run, counts: Counts): Promise<string | undefined> {
    let open = undefined as string | undefined;
    const parents = run.family.children.size > 0 ? [run] : [];
    for (let parent = parents.pop(); parent && !open; parent = parents.pop()) {
      const { id: parentId, origin } = parent;
      await inPages(parent.family.children.valuesArray().flat(), async (id) => {
        const child = open ? undefined : (await this.runs.read(byId(origin.namespace, id)))?.run;
        if (child?.origin.parent?.id !== parentId) return undefined;
        if (isOpen(child, counts) || child.progress.start?.created === false || child.family.births.size > 0)
          open = id;
        else if (child.family.children.size > 0) parents.push(child);
        return child;
      });
    }
    return open;
  }
}
