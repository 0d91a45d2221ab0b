import { explainLoad } from "@weir/sdk/explain";
import type { LimitStatus, QueueStatus, WorkerStatus } from "@weir/sdk/proto";
import type { ReactNode } from "react";
import { useLoad } from "./api/queries.js";
import { digits, lengthOf } from "./format.js";
import { useTitle } from "./place.js";
import { LongText } from "./ui/lazy.js";
import { Gauge, Loaded, Panel, Time } from "./ui/parts.js";
import { type Column, Table } from "./ui/table.js";

const QUEUES: Column<QueueStatus>[] = [
  ["Queue", ({ queue }) => queue],
  ["Handler", ({ handler }) => handler, "mono"],
  ["Runs waiting", ({ waitingRuns }) => digits(waitingRuns), "number"],
  ["Oldest", ({ oldestAge }) => (oldestAge ? lengthOf(oldestAge) : "–"), "number"],
  ["Workers", ({ workerCount }) => workerCount || <b className="status bad">None</b>, "number"],
];

const WORKERS: Column<WorkerStatus>[] = [
  ["Worker", ({ workerId }) => workerId, "mono"],
  ["Queue", ({ queue }) => queue],
  ["Handlers", ({ handlers }) => <LongText text={handlers.join(", ")} />, "mono"],
  ["Busy", ({ load }) => (load ? `${digits(load.busySlots)} of ${digits(load.slots)}` : "–"), "number"],
  ["Trouble", ({ load }) => load && explainLoad(load) && <b className="status bad">{explainLoad(load)}</b>],
  ["Last seen", ({ lastSeenTime }) => <Time time={lastSeenTime} />, "number"],
];

const LIMITS: Column<LimitStatus>[] = [
  ["Covers", scopeOf],
  [
    "In flight",
    ({ limit, heldTasks, heldCostUnits }) => (
      <div className="gauges">
        <Gauge label="Tasks" used={heldTasks} limit={limit?.maxTasks} />
        <Gauge label="Cost" used={heldCostUnits} limit={limit?.maxCostUnits} />
      </div>
    ),
  ],
  ["Tasks a second", ({ limit }) => limit?.maxTasksPerSecond ?? "no limit", "number"],
  ["Runs waiting", ({ waitingRuns }) => digits(waitingRuns), "number"],
];

function scopeOf({ limit }: LimitStatus): string {
  const { scope, value } = limit?.scope ?? {};
  return `${scope?.case ?? ""} ${scope?.value ?? ""}${value ? `, for ${value}` : ""}`;
}

export function QueuesPage(): ReactNode {
  useTitle("Queues");
  const queues = useLoad(["queues"], (api, signal) => api.monitor.listQueues({}, { signal }));
  const workers = useLoad(["workers"], (api, signal) => api.monitor.listWorkers({}, { signal }));
  const limits = useLoad(["limits"], (api, signal) => api.admin.listLimits({}, { signal }));
  return (
    <div className="stack">
      <h1>Queues, workers and limits</h1>
      <Panel title="Queues">
        <Loaded query={queues}>
          {(data) => (
            <Table
              rows={data.queues.toSorted((a, b) => b.waitingRuns - a.waitingRuns)}
              columns={QUEUES}
              empty="No task is waiting, and no worker is polling."
            />
          )}
        </Loaded>
      </Panel>
      <Panel title="Shared limits">
        <Loaded query={limits}>
          {(data) => <Table rows={data.limits} columns={LIMITS} empty="No shared limit is set." />}
        </Loaded>
      </Panel>
      <Panel title="Workers">
        <Loaded query={workers}>
          {(data) => (
            <Table rows={data.workers} columns={WORKERS} empty="No worker has called in the last minute." />
          )}
        </Loaded>
      </Panel>
    </div>
  );
}
