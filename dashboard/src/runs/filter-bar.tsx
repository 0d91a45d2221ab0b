import type { RunStatus } from "@weir/sdk/proto";
import type { ReactNode } from "react";
import { useLoad } from "../api/queries.js";
import { shortId } from "../format.js";
import { go, usePlace } from "../place.js";
import type { Params } from "../route.js";
import { FollowingInput, Form } from "../ui/form.js";
import { Status, STATUSES, UndoFailed } from "../ui/status.js";
import { type Filter, statusParam } from "./filter.js";

export function FilterBar({ filter }: { filter: Filter }): ReactNode {
  const { params, linkWith, listLink, runLink } = usePlace();
  const { statuses, startedByRunId, compensationFailed } = filter;
  const registered = useLoad(
    ["workflows"],
    (api, signal) => api.monitor.listWorkflows({ pageSize: 1000 }, { signal }),
    () => true,
  );
  const names = new Set(registered.data?.workflows.map(({ name }) => name));
  const change = (changed: Params): void => go(linkWith({ ...changed, page: undefined }));
  const toggled = (status: RunStatus): RunStatus[] =>
    statuses.includes(status) ? statuses.filter((other) => other !== status) : [...statuses, status];
  return (
    <div className="stack tight">
      <Form
        className="row"
        onSend={(field) => change({ workflow: field("workflow"), labels: field("labels") })}
      >
        <FollowingInput
          name="workflow"
          list="workflows"
          aria-label="Workflow"
          placeholder="Workflow name"
          text={params.workflow}
        />
        <datalist id="workflows">
          {[...names].map((name) => (
            <option key={name} value={name} />
          ))}
        </datalist>
        <FollowingInput
          name="labels"
          aria-label="Labels"
          placeholder="Labels: team=search env=prod"
          size={30}
          text={params.labels}
        />
        <button>Filter</button>
        {startedByRunId && (
          <span>
            Started by <a href={runLink(startedByRunId)}>{shortId(startedByRunId)}</a>
          </span>
        )}
        {Object.keys(params).length > 0 && <a href={listLink()}>Clear</a>}
      </Form>
      <div className="row chips" role="group" aria-label="Statuses">
        {[...STATUSES.keys()].map((status) => (
          <button
            key={status}
            aria-pressed={statuses.includes(status)}
            onClick={() => change({ status: statusParam(toggled(status)) })}
          >
            <Status status={status} />
          </button>
        ))}
        <button
          aria-pressed={compensationFailed}
          onClick={() => change({ compensation: compensationFailed ? undefined : "failed" })}
        >
          <UndoFailed />
        </button>
      </div>
    </div>
  );
}
