import { explainRun } from "@weir/sdk/explain";
import type { Run } from "@weir/sdk/proto";
import { type ReactNode, useState } from "react";
import { reload, useLoad } from "../api/queries.js";
import { useChanges } from "../api/use-changes.js";
import { digits, msOf, shortId, span } from "../format.js";
import { usePlace, useTitle } from "../place.js";
import { Loaded, Time } from "../ui/parts.js";
import { RunStatusBadges } from "../ui/status.js";
import { type Column, Table } from "../ui/table.js";
import { FilterBar } from "./filter-bar.js";
import { type Filter, filterOf } from "./filter.js";

const PAGE_SIZE = 50;

const COLUMNS: Column<Run>[] = [
  ["Status", (run) => <RunStatusBadges run={run} />, "fit"],
  ["Run", (run) => <RunName run={run} />, "name"],
  ["What is happening", (run) => <span title={explainRun(run)}>{explainRun(run)}</span>, "sentence wide"],
  ["Step", (run) => `${run.currentStepIndex + 1} / ${run.totalSteps}`, "number wide"],
  ["Cost", costOf, "number wide"],
  ["Started", ({ createTime }) => <Time time={createTime} />, "number"],
  ["Duration", (run) => span(msOf(run.endTime) - msOf(run.createTime)), "number wide"],
];

function costOf({ budget }: Run): string {
  const limit = budget?.limits?.maxCostUnits;
  return digits(budget?.usage?.costUnits ?? 0) + (limit === undefined ? "" : ` / ${digits(limit)}`);
}

function RunName({ run }: { run: Run }): ReactNode {
  return (
    <a href={usePlace().runLink(run.id)} title={run.id}>
      {run.workflowName} <span className="mono muted">{run.idempotencyKey || shortId(run.id)}</span>
    </a>
  );
}

export function RunsPage(): ReactNode {
  useTitle("Runs");
  const { params } = usePlace();
  const [live, setLive] = useState(true);
  const filter = filterOf(params);
  return (
    <div className="stack">
      <div className="row spread">
        <h1>Runs</h1>
        <label className="inline">
          <input type="checkbox" checked={live} onChange={() => setLive(!live)} /> Live
        </label>
      </div>
      <FilterBar filter={filter} />
      <RunList key={JSON.stringify(params)} filter={filter} live={live} />
    </div>
  );
}

function RunList({ filter, live }: { filter: Filter; live: boolean }): ReactNode {
  const { api, params, linkWith } = usePlace();
  const request = { ...filter, pageSize: PAGE_SIZE, pageToken: params.page };
  const page = useLoad(
    ["runs", request],
    ({ workflows }, signal) => workflows.listRuns(request, { signal }),
    () => !live,
  );
  useChanges(
    live,
    async (signal) => {
      // Every status, since a run that leaves the chosen ones has to leave the list.
      const { workflowName, labels } = filter;
      let opened = false;
      for await (const { runs } of api.monitor.watchRuns({ workflowName, labels }, { signal })) {
        if (runs.length > 0) return;
        // Covers whatever changed while no stream was open.
        if (!opened) await reload("runs");
        opened = true;
      }
    },
    () => reload("runs"),
  );
  const empty =
    Object.keys(params).length > 0 ? (
      "No run here matches the filter."
    ) : (
      <>
        This namespace has no runs yet. Start one with <code>weir dispatch</code> or an SDK.
      </>
    );
  return (
    <Loaded query={page}>
      {({ runs, nextPageToken }) => (
        <>
          <div className="panel">
            <Table rows={runs} columns={COLUMNS} keyOf={({ id }) => id} empty={empty} />
          </div>
          <nav className="row" aria-label="Pages of runs">
            {params.page && <a href={linkWith({ page: undefined })}>← Newest</a>}
            {nextPageToken && <a href={linkWith({ page: nextPageToken })}>Older →</a>}
          </nav>
        </>
      )}
    </Loaded>
  );
}
