import { deadlockOf, type Waiter, waiterOf } from "../../engine/deadlock.js";
import { waitsWithoutBound } from "../../engine/model/progress/dependencies.js";
import type { Run } from "../../engine/model/run.js";
import { addressOf } from "../../engine/support/ids.js";
import { UnreadableRun } from "../commit/journal.js";
import { byId } from "../commit/refs.js";
import type { Runs } from "../commit/runs.js";
import type { Context } from "../support/context.js";
import { inPages } from "../support/pages.js";

/** Nothing proves that a run which cannot be read is stuck. */
function asWayOut(error: unknown): undefined {
  if (!(error instanceof UnreadableRun)) throw error;
}

/**
 * The cycle that the run is deadlocked in, if any. Call it after the run's edges are stored: of two runs that
 * close a cycle at once, the one whose edges landed later sees both. It searches backwards, since most runs
 * have few waiters or none, and loads no run unless the edges lead back to the start.
 */
export async function findDeadlock({ io }: Context, runs: Runs, run: Run): Promise<string[] | undefined> {
  if (!waitsWithoutBound(run)) return undefined;
  const upstream = new Set<string>();
  for (let frontier = [run.id]; frontier.length > 0;) {
    const edges = await Promise.all(frontier.map((id) => io.readEdges.add(addressOf(id))));
    frontier = [...new Set(edges.flat().map(({ waiterId }) => waiterId))].filter((id) => !upstream.has(id));
    for (const id of frontier) upstream.add(id);
  }
  if (!upstream.has(run.id)) return undefined;

  const waiters: Waiter[] = [];
  await inPages([...upstream], async (id) => {
    const other =
      id === run.id ? run : (await runs.read(byId(run.origin.namespace, id)).catch(asWayOut))?.run;
    const waiter = other && waiterOf(other);
    if (waiter) waiters.push(waiter);
    return other;
  });
  return deadlockOf(run.id, waiters);
}
