import type { Run } from "@weir/sdk/proto";
import { Fragment, type ReactNode } from "react";
import { msOf, shortId, span } from "../format.js";
import { usePlace } from "../place.js";
import { labelParam } from "../runs/filter.js";
import { LongText } from "../ui/lazy.js";
import { Panel, Time } from "../ui/parts.js";

export function Details({ run }: { run: Run }): ReactNode {
  const { runLink, listLink } = usePlace();
  const link = (id: string): ReactNode => id && <a href={runLink(id)}>{shortId(id)}</a>;
  const labels = Object.entries(run.labels).map(([key, value]) => labelParam(key, value));
  const facts: Record<string, ReactNode> = {
    Id: <code>{run.id}</code>,
    Key: run.idempotencyKey && <code>{run.idempotencyKey}</code>,
    Version: run.definitionVersion,
    Hash: <code className="one-line">{run.definitionHash}</code>,
    Started: <Time time={run.createTime} />,
    Ended: run.endTime && <Time time={run.endTime} />,
    Duration: span(msOf(run.endTime) - msOf(run.createTime)),
    Deadline: !run.endTime && run.deadlineTime && <Time time={run.deadlineTime} />,
    Parent: link(run.startedByRunId),
    Root: ![run.id, run.startedByRunId].includes(run.rootRunId) && link(run.rootRunId),
    Labels:
      labels.length > 0 &&
      labels.map((label) => (
        <div key={label}>
          <a href={listLink({ labels: label })}>{label}</a>
        </div>
      )),
    "Signals held": run.pendingSignals.length > 0 && <LongText text={run.pendingSignals.join(", ")} />,
    Failure: run.failure && <LongText text={run.failure.message} />,
  };
  return (
    <Panel title="Details">
      <dl className="body">
        {Object.entries(facts)
          .filter(([, value]) => Boolean(value))
          .map(([name, value]) => (
            <Fragment key={name}>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </Fragment>
          ))}
      </dl>
    </Panel>
  );
}
