import { neededBy } from "@weir/sdk/explain";
import { type Run, WaitType } from "@weir/sdk/proto";
import type { ReactNode } from "react";
import { digits } from "../format.js";

interface Tally {
  done: number;
  failed: number;
  needed: number;
  total: number;
  label: string;
  suspended?: number;
}

function tallyOf({ wait, tasks }: Run): Tally | undefined {
  // Beside a step's tasks, the wait is only that of one of their handlers.
  if (wait && (tasks?.totalCount ?? 0) < 2) {
    const { matchedCount: done, failedCount: failed, totalCount: total } = wait;
    const label = wait.type === WaitType.SIGNAL ? "signals received" : "runs completed";
    return { done, failed, total, needed: neededBy(wait), label };
  }
  if (!tasks) return undefined;
  const { succeededCount: done, failedCount: failed, totalCount: total } = tasks;
  return { done, failed, total, needed: total, label: "tasks done", suspended: tasks.suspendedCount };
}

/** Successes fill the bar from the left and failures from the right, towards the quorum's mark. */
export function Progress({ run }: { run: Run }): ReactNode {
  const tally = tallyOf(run);
  if (!tally || tally.total < 2) return null;
  const { done, failed, needed, total, label, suspended = 0 } = tally;
  const share = (size: number): string => `${(size / total) * 100}%`;
  return (
    <div className="progress">
      <span className="amount">
        {digits(done)} of {digits(needed)} {label}
        {suspended > 0 && `, ${digits(suspended)} suspended`}
      </span>
      <div className="bar" role="progressbar" aria-label={label} aria-valuenow={done} aria-valuemax={needed}>
        <i className="good" style={{ width: share(done) }} />
        <i className="bad hatched last" style={{ width: share(failed) }} />
        {needed < total && <b style={{ left: share(needed) }} />}
      </div>
    </div>
  );
}
