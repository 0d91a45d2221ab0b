import type { CommitRecord } from "../../store/store.js";
import type { Context } from "../support/context.js";
import { TIMING } from "../support/timing.js";
import { bodyOf } from "./body.js";
import type { LedgerRevision } from "./revision.js";

// Nobody reads a ledger's history, and a busy one never ends. So the commits that its snapshot covers are deleted.

/** The position of the first commit that is not older than this, by bisection. Those that are deleted count as older. */
async function positionAt(
  { io }: Context,
  { ledger, position }: LedgerRevision,
  timeMs: number,
): Promise<number> {
  let low = 1;
  for (let high = position + 1; low < high;) {
    const middle = Math.floor((low + high) / 2);
    const commit = await io.readCommit.add({ runId: ledger.id, position: middle });
    if (commit && bodyOf(commit).timeMs >= timeMs) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** The commits from this time up to the revision. */
export async function* commitsSince(
  context: Context,
  revision: LedgerRevision,
  timeMs: number,
): AsyncGenerator<CommitRecord> {
  for (
    let position = await positionAt(context, revision, timeMs);
    position <= revision.position;
    position++
  ) {
    const commit = await context.io.readCommit.add({ runId: revision.ledger.id, position });
    if (commit) yield commit;
  }
}

/**
 * Call it once a snapshot of this revision is stored. Recent commits stay, so that a replica that has an earlier revision
 * cached finds the next position taken. So do those that hold a page of the ledger's line.
 */
export async function trimJournal(context: Context, revision: LedgerRevision): Promise<void> {
  const { ledger, position, snapshot } = revision;
  const nowMs = context.clock.nowMs();
  if (nowMs - (snapshot.trimmedMs ?? 0) < TIMING.trimEveryMs) return;
  snapshot.trimmedMs = nowMs;
  const keepFromMs = ledger.pages.reduce(
    (soonest, [, { timeMs }]) => Math.min(soonest, timeMs),
    nowMs - TIMING.tombstoneMs,
  );
  const below = Math.min(position, await positionAt(context, revision, keepFromMs));
  if (below > 1) await context.store.eraseCommits([{ runId: ledger.id, position: below }]);
}
