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
}

function tallyOf({ wait, tasks }: Run): Tally | undefined {
  if (wait) {
    const { matchedCount: done, failedCount: failed, totalCount: total } = wait;
    const label = wait.type === WaitType.SIGNAL ? "signals received" : "runs completed";
    return { done, failed, total, needed: neededBy(wait), label };
  }
  if (!tasks) return undefined;
  const { succeededCount: done, failedCount: failed, totalCount: total } = tasks;
  return { done, failed, total, needed: total, label: "tasks done" };
}

/** Successes fill the bar from the left and failures from the right, towards the quorum's mark. */
export function Progress({ run }: { run: Run }): ReactNode {
  const tally = tallyOf(run);
  if (!tally || tally.total < 2) return null;
  const { done, failed, needed, total, label } = tally;
  const share = (size: number): string => `${(size / total) * 100}%`;
  return (
    <div className="progress">
      <span className="amount">
        {digits(done)} of {digits(needed)} {label}
      </span>
      <div className="bar" role="progressbar" aria-label={label} aria-valuenow={done} aria-valuemax={needed}>
        <i className="good" style={{ width: share(done) }} />
        <i className="bad hatched last" style={{ width: share(failed) }} />
        {needed < total && <b style={{ left: share(needed) }} />}
      </div>
    </div>
  );
}
