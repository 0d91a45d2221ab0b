import { explainRun } from "@weir/sdk/explain";
import type { Run } from "@weir/sdk/proto";
import type { ReactNode } from "react";
import { byId } from "../api/api.js";
import { reload, useLoad } from "../api/queries.js";
import { useChanges } from "../api/use-changes.js";
import { usePlace, useTitle } from "../place.js";
import { JsonView } from "../ui/json-view.js";
import { LongText } from "../ui/lazy.js";
import { Loaded, Panel } from "../ui/parts.js";
import { failedToUndo, isFinal, RunStatusBadges, toneOf } from "../ui/status.js";
import { Actions } from "./actions.js";
import { BudgetPanel } from "./budget-panel.js";
import { Details } from "./details.js";
import { History } from "./history.js";
import { Progress } from "./progress.js";
import { RunGraph } from "./run-graph.js";
import { signalRuleOf } from "./step-facts.js";
import { StepsDiagram } from "./steps-diagram.js";

/** After a run's end, its tree goes on spending, revoked attempts report, and a compensation may be tried again. */
function isSettled(run: Run): boolean {
  const { tree, reservedCostUnits } = run.budget?.usage ?? {};
  return isFinal(run.status) && !tree && !reservedCostUnits && !failedToUndo(run);
}

export function RunPage({ runId }: { runId: string }): ReactNode {
  const query = useLoad(
    ["run", runId],
    async ({ workflows }, signal) => (await workflows.getRun(byId(runId), { signal })).run as Run,
    isSettled,
  );
  useTitle(query.data?.workflowName ?? "Run");
  return <Loaded query={query}>{(run) => <RunView run={run} />}</Loaded>;
}

function RunView({ run }: { run: Run }): ReactNode {
  const { api, listLink } = usePlace();
  useChanges(
    !run.endTime,
    async (signal) => {
      const request = { ...byId(run.id), afterSequence: run.sequence };
      for await (const { events } of api.workflows.watchRun(request, { signal }))
        if (events.length > 0) return;
    },
    () => reload("run"),
  );
  const definition = useLoad(
    ["definition", run.definitionHash],
    ({ workflows }, signal) => workflows.getDefinition({ definitionHash: run.definitionHash }, { signal }),
    () => true,
  );
  const steps = definition.data?.definition?.steps ?? [];
  const awaiting = run.wait && steps[run.currentStepIndex];
  const signalRule = awaiting && signalRuleOf(awaiting);
  return (
    <div className="stack">
      <div className="row spread">
        <div className="row title">
          <h1>
            <a href={listLink({ workflow: run.workflowName })}>{run.workflowName}</a>
          </h1>
          <span className="mono muted">{run.idempotencyKey || run.id}</span>
        </div>
        <Actions run={run} signalRule={signalRule} />
      </div>
      <div className={`verdict ${failedToUndo(run) ? "bad" : toneOf(run.status)}`}>
        <p role="status">
          <RunStatusBadges run={run} />{" "}
          <span>
            {explainRun(run)} {signalRule && <LongText text={signalRule} />}
          </span>
        </p>
        <Progress run={run} />
      </div>
      <div className="run-layout">
        <div className="stack steps-column">
          <Panel title="Steps">
            <Loaded query={definition}>{() => <StepsDiagram run={run} steps={steps} />}</Loaded>
          </Panel>
          <Details run={run} />
        </div>
        <div className="stack main-column">
          <RunGraph run={run} />
          <History run={run} steps={steps} />
        </div>
        <div className="stack side-column">
          <BudgetPanel run={run} />
          <Panel title="State">
            <div className="body">
              <JsonView json={run.stateJson} />
            </div>
          </Panel>
        </div>
      </div>
    </div>
  );
}
