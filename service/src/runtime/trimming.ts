import type { CommitRecord } from "../store/store.js";
import type { Context } from "./context.js";
import type { Head } from "./head.js";
import { bodyOf } from "./journal.js";
import { TIMING } from "./timing.js";

// Nobody reads a ledger's history, and a busy one never ends. So the commits that its snapshot covers are deleted.

/** The position of the first commit that is not older than this, by bisection. Those that are deleted count as older. */
async function positionAt({ io }: Context, { run, position }: Head, timeMs: number): Promise<number> {
  let low = 1;
  for (let high = position + 1; low < high;) {
    const middle = Math.floor((low + high) / 2);
    const commit = await io.readCommit.add({ runId: run.id, position: middle });
    if (commit && bodyOf(commit)[2] >= timeMs) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** The commits from this time up to the head. */
export async function* commitsSince(
  context: Context,
  head: Head,
  timeMs: number,
): AsyncGenerator<CommitRecord> {
  for (let position = await positionAt(context, head, timeMs); position <= head.position; position++) {
    const commit = await context.io.readCommit.add({ runId: head.run.id, position });
    if (commit) yield commit;
  }
}

/**
 * Call it once a snapshot of this head is stored. Recent commits stay, so that a replica that has an earlier head
 * cached finds the next position taken. So do those that hold a page of the ledger's line.
 */
export async function trimJournal(context: Context, head: Head): Promise<void> {
  const { run, position, snapshot } = head;
  const nowMs = context.clock.nowMs();
  if (!run.ledger || nowMs - (snapshot.trimmedMs ?? 0) < TIMING.trimEveryMs) return;
  snapshot.trimmedMs = nowMs;
  const keepFromMs = run.ledger.pages.reduce(
    (soonest, [, { timeMs }]) => Math.min(soonest, timeMs),
    nowMs - TIMING.tombstoneMs,
  );
  const below = Math.min(position, await positionAt(context, head, keepFromMs));
  if (below > 1) await context.store.eraseCommits([{ runId: run.id, position: below }]);
}
