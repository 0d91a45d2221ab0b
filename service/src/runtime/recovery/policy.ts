import { type Run, statusOf } from "../../engine/model/run.js";
import { owed } from "../../engine/owed.js";
import { TIMING } from "../support/timing.js";

// When to write a run's header, and when to let the run rest. A run that does not rest has a header that is due soon,
// which costs a write every few seconds. One that rests costs a reminder on its next commit, unless that only goes
// from one running task to another. So a quick run never rests until it has ended, and a slow one rests early.

/** How things stand with a run that this replica tracks. */
export interface Facts {
  /** Of its last commit. */
  readonly commitMs: number;
  readonly rests: boolean;
  /** It needs this replica now or within moments. */
  readonly busy: boolean;
  /** It waits for nothing but the results of its leases. */
  readonly onlyLeases: boolean;
  /** Its tasks that wait for a worker. One is cold if no worker here is likely to take it soon. */
  readonly offers: "none" | "warm" | "some cold" | "all cold";
  /** The header lists those tasks. */
  readonly listed: boolean;
  /** The header shows another status, or reminders wait for it. */
  readonly headerBehind: boolean;
  /** When the header was last given a near due time, and how often this replica has done that. */
  readonly headerMs: number;
  readonly headerWrites: number;
  /** The replica tracks too many runs, has too much memory in them, or is closing. */
  readonly pressure: "none" | "crowded" | "overweight" | "closing";
}

export interface HeaderWrite {
  /** When to write the header, if nothing changes. */
  readonly atMs: number;
  /** Commit first that the run rests. */
  readonly rest: boolean;
  /** Nothing more is expected of the run for now. */
  readonly quiet: boolean;
}

function quietFromMs({
  commitMs,
  rests,
  onlyLeases,
  offers,
  headerMs,
  headerWrites,
  pressure,
}: Facts): number {
  if (pressure === "closing" || offers === "all cold") return 0;
  // A run that was just claimed for its tasks has not had its chance yet, however old its last commit.
  if (offers !== "none") return Math.max(commitMs, headerMs) + TIMING.lingerMs;
  if (rests || pressure === "overweight") return 0;
  if (!onlyLeases || pressure === "crowded") return commitMs + TIMING.lingerMs;
  return headerWrites > 0 ? headerMs + TIMING.refreshMs : Infinity;
}

export function nextHeaderWrite(facts: Facts, nowMs: number): HeaderWrite {
  const { rests, busy, offers, listed, headerBehind, headerMs } = facts;
  const quietMs = quietFromMs(facts);
  const isUnlisted = offers !== "none" && !listed;
  const atMs = Math.min(
    headerMs + (headerBehind ? TIMING.catchUpMs : TIMING.refreshMs),
    busy ? Math.max(quietMs, headerMs + TIMING.lingerMs) : quietMs,
    isUnlisted ? (offers === "warm" ? headerMs + TIMING.lingerMs : 0) : Infinity,
  );
  const quiet = quietMs <= nowMs;
  return { atMs, quiet, rest: quiet && !rests && !busy };
}

/** When the first of its leases ends, if the run waits for nothing but their results. */
export function onlyLeasesUntil(run: Run, nowMs: number): number | undefined {
  const { work } = run.progress;
  if (!work || work.leases.size === 0 || work.retries.size > 0 || work.fresh < work.total || run.paused)
    return undefined;
  const { effects, wakeAtMs } = owed(run, nowMs);
  return effects.length === 0 ? wakeAtMs : undefined;
}

/**
 * Whether a commit on top of a resting one must be findable by itself. It need not if the header is due in time for
 * all that the run now owes, and is otherwise still true.
 */
export function needsReminder(before: Run, after: Run, nowMs: number): boolean {
  const [was, is] = [onlyLeasesUntil(before, nowMs), onlyLeasesUntil(after, nowMs)];
  if (was === undefined || is === undefined || is < was) return true;
  return (
    statusOf(before) !== statusOf(after) ||
    before.newsSequence !== after.newsSequence ||
    before.undo.failed !== after.undo.failed
  );
}
