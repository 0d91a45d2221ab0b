import { type Run, RunStatus } from "@weir/sdk/proto";
import type { ReactNode } from "react";

/** Each status has words and a shape as well as a colour. The paths are drawn on 12 by 12. */
export const STATUSES = new Map<RunStatus, { label: string; tone: string; path: string }>([
  [RunStatus.RUNNING, { label: "Running", tone: "busy", path: "M3 2l7 4-7 4z" }],
  [RunStatus.WAITING_FOR_WORKFLOWS, { label: "Awaiting runs", tone: "waiting", path: "M3 1.5h6l-6 9h6z" }],
  [
    RunStatus.WAITING_FOR_SIGNAL,
    { label: "Awaiting signal", tone: "asking", path: "M3 11V2h7L8 4.5 10 7H3" },
  ],
  [RunStatus.DELAYED, { label: "Delayed", tone: "waiting", path: "M6 1a5 5 0 1 0 .01 0M6 3.5V6l2 1" }],
  [RunStatus.PAUSED, { label: "Paused", tone: "idle", path: "M4 2v8M8 2v8" }],
  [RunStatus.COMPENSATING, { label: "Undoing", tone: "waiting", path: "M4 2L2 4l2 2M2 4h5a3 3 0 0 1 0 6H4" }],
  [RunStatus.COMPLETED, { label: "Completed", tone: "good", path: "M2 6.5l3 3 5-7" }],
  [RunStatus.FAILED, { label: "Failed", tone: "bad", path: "M2.5 2.5l7 7M9.5 2.5l-7 7" }],
  [RunStatus.CANCELLED, { label: "Cancelled", tone: "idle", path: "M6 1a5 5 0 1 0 .01 0M2.5 9.5l7-7" }],
]);

export const toneOf = (status: RunStatus): string => STATUSES.get(status)?.tone ?? "idle";
export const isFinal = (status: RunStatus): boolean =>
  status === RunStatus.COMPLETED || status === RunStatus.CANCELLED;

export const failedToUndo = ({ compensation }: Run): boolean => (compensation?.failedCount ?? 0) > 0;

export function Status({ status }: { status: RunStatus }): ReactNode {
  const { label = "Unknown", path } = STATUSES.get(status) ?? {};
  return <Badge label={label} tone={toneOf(status)} path={path} />;
}

export function UndoFailed(): ReactNode {
  return <Badge label="Compensation failed" tone="bad" path="M6 1.5v6M6 10v.5" />;
}

/** A failed compensation needs someone's attention, whatever the run's status. */
export function RunStatusBadges({ run }: { run: Run }): ReactNode {
  return (
    <>
      <Status status={run.status} /> {failedToUndo(run) && <UndoFailed />}
    </>
  );
}

function Badge({ label, tone, path }: { label: string; tone: string; path?: string }): ReactNode {
  return (
    <span className={`status ${tone}`}>
      <svg viewBox="0 0 12 12" aria-hidden>
        <path d={path} />
      </svg>
      {label}
    </span>
  );
}
