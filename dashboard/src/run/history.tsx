import type { Run, RunEvent, Step } from "@weir/sdk/proto";
import { type ReactNode, useEffect } from "react";
import { type Api, byId } from "../api/api.js";
import { useLoad } from "../api/queries.js";
import { digits, msOf } from "../format.js";
import { usePlace } from "../place.js";
import { Empty, Loaded, Panel } from "../ui/parts.js";
import { Timeline } from "./timeline.js";
import { visitsOf } from "./visits.js";

const PAGE_EVENTS = 200n;

/** The service cuts a page of large events short. */
async function loadEvents(api: Api, runId: string, after: bigint, signal: AbortSignal): Promise<RunEvent[]> {
  const events: RunEvent[] = [];
  for (let more = true; more && events.length < PAGE_EVENTS;) {
    const request = {
      afterSequence: after + BigInt(events.length),
      pageSize: Number(PAGE_EVENTS) - events.length,
    };
    const page = await api.workflows.listEvents({ ...byId(runId), ...request }, { signal });
    events.push(...page.events);
    more = page.more && page.events.length > 0;
  }
  return events;
}

/** One page of the run's events: the latest, unless the link says after which. */
export function History({ run, steps }: { run: Run; steps: Step[] }): ReactNode {
  const { params, linkWith } = usePlace();
  const pageBefore = (end: bigint): bigint => (end > PAGE_EVENTS ? end - PAGE_EVENTS : 0n);
  const pinned = /^\d{1,18}$/.test(params.after ?? "") ? BigInt(params.after as string) : undefined;
  const after = pinned ?? pageBefore(run.sequence);
  const last = after + PAGE_EVENTS < run.sequence ? after + PAGE_EVENTS : run.sequence;
  const isCurrent = (events: RunEvent[]): boolean => after >= last || (events.at(-1)?.sequence ?? 0n) >= last;
  const page = useLoad(
    ["events", run.id, params.after],
    (api, signal) => loadEvents(api, run.id, after, signal),
    isCurrent,
  );
  const { refetch, data } = page;
  const behind = data !== undefined && !isCurrent(data);
  useEffect(() => {
    if (behind) void refetch({ cancelRefetch: false });
  }, [refetch, behind, last]);

  const link = (text: string, to?: bigint): ReactNode => (
    <a href={linkWith({ after: to?.toString() })}>{text}</a>
  );
  const pager = (
    <nav className="row muted" aria-label="Pages of events">
      {after > 0n && link("First", 0n)}
      {after > 0n && link("Earlier", pageBefore(after))}
      {after < last && `Events ${digits(after + 1n)}–${digits(last)} of ${digits(run.sequence)}`}
      {last < run.sequence && link("Later", last)}
      {pinned !== undefined && link("Latest")}
    </nav>
  );
  return (
    <Panel title="Timeline" aside={pager}>
      <Loaded query={page}>
        {(events) => {
          if (events.length === 0) return <Empty>The run has no events this late.</Empty>;
          const ongoing = !run.endTime && last === run.sequence;
          const lastMs = msOf(events.at(-1)?.time);
          const endMs = ongoing ? Math.max(Date.now(), lastMs) : lastMs;
          return (
            <Timeline visits={visitsOf(events, steps)} scale={{ startMs: msOf(events[0]?.time), endMs }} />
          );
        }}
      </Loaded>
    </Panel>
  );
}
