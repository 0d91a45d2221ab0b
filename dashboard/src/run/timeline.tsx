import { toJsonString } from "@bufbuild/protobuf";
import { BudgetSchema, GateAnswer, type RunEvent } from "@weir/sdk/proto";
import type { ReactNode } from "react";
import { count, digits, span, words } from "../format.js";
import { JsonMember } from "../ui/json-view.js";
import { Fold, LongText, Some } from "../ui/lazy.js";
import { Time } from "../ui/parts.js";
import type { HandlerStep } from "./handler-steps.js";
import { type Attempt, type Change, isLate, type Outcome, type Period, type Visit } from "./visits.js";

interface Scale {
  startMs: number;
  endMs: number;
}

const LOOKS: Record<Outcome, [tone: string, mark: string]> = {
  open: ["busy", "…"],
  succeeded: ["good", "✓"],
  failed: ["bad", "✕"],
  "timed out": ["waiting", "!"],
  skipped: ["idle", "»"],
  released: ["idle", "↩"],
  suspended: ["idle", "‖"],
  stopped: ["idle", "–"],
};

export function Timeline({ visits, scale }: { visits: Visit[]; scale: Scale }): ReactNode {
  return (
    <div className="timeline">
      {visits.map((visit) => {
        const { sequence, title, attempts, handlerSteps, changes, notes } = visit;
        const lateResults = notes.filter(isLate).length;
        const failures = attempts.filter(({ outcome }) => outcome === "failed").length;
        const cost = handlerSteps.reduce((sum, { costUnits = 0n }) => sum + costUnits, 0n);
        const remark = [
          ...(handlerSteps.length > 0 ? [`${count(handlerSteps.length, "step")}, cost ${digits(cost)}`] : []),
          ...(failures > 0 ? [count(failures, "failed attempt")] : []),
          ...(lateResults > 0 ? [count(lateResults, "late result")] : []),
          ...named(
            "set",
            changes.filter(({ json }) => json !== undefined),
          ),
          ...named(
            "removed",
            changes.filter(({ json }) => json === undefined),
          ),
        ].join("; ");
        const summary = <Line period={visit} parts={attempts} {...{ title, remark, scale }} />;
        return (
          <Fold key={sequence} summary={summary}>
            {() => <VisitDetails visit={visit} scale={scale} />}
          </Fold>
        );
      })}
    </div>
  );
}

function named(verb: string, changes: Change[]): string[] {
  const keys = changes.slice(0, 10).map(({ key }) => key.slice(0, 100));
  return keys.length > 0 ? [`${verb} ${keys.join(", ")}`] : [];
}

function Line(props: {
  title: string;
  remark: string;
  period: Period;
  parts?: Period[];
  scale: Scale;
}): ReactNode {
  const { title, remark, period, parts = [], scale } = props;
  const [tone, mark] = LOOKS[period.outcome];
  const share = (ms: number): string => `${(ms / Math.max(scale.endMs - scale.startMs, 1)) * 100}%`;
  const bar = (
    { startMs, endMs = scale.endMs, outcome }: Period,
    key: number,
    faint?: boolean,
  ): ReactNode => (
    <i
      key={key}
      className={`${LOOKS[outcome][0]} ${faint ? "faint" : ""}`}
      style={{ left: share(startMs - scale.startMs), width: share(endMs - startMs) }}
    />
  );
  return (
    <span className="line">
      <span className={`status ${tone}`} role="img" aria-label={period.outcome} title={period.outcome}>
        {mark}
      </span>
      <span className="one-line">
        <b>{title}</b> <span className="muted">{remark}</span>
      </span>
      <span className="track">
        {bar(period, -1, parts.length > 0 || period.outcome === "open")}
        {parts.map((part, at) => bar(part, at))}
      </span>
      <span className="amount muted">
        {!period.lacksStart && span((period.endMs ?? scale.endMs) - period.startMs)}
      </span>
    </span>
  );
}

function VisitDetails({ visit, scale }: { visit: Visit; scale: Scale }): ReactNode {
  const { attempts, handlerSteps, notes, changes } = visit;
  const many = [...attempts, ...handlerSteps].some(({ itemIndex }) => itemIndex > 0);
  return (
    <>
      <Some of={attempts} atOnce={20}>
        {(attempt, at) => <AttemptLine key={at} {...{ attempt, many, scale }} />}
      </Some>
      {handlerSteps.length > 0 && (
        <div className="handler-steps" role="group" aria-label="Steps inside the handler">
          <Some of={handlerSteps}>
            {(step, at) => <HandlerStepLine key={at} {...{ step, many, scale }} />}
          </Some>
        </div>
      )}
      <Some of={notes} atOnce={20}>
        {(event) => (
          <p key={event.sequence} className="note">
            <Time time={event.time} />{" "}
            <LongText text={describe(event) + (event.actor && ` (by ${event.actor})`)} />
          </p>
        )}
      </Some>
      <Some of={changes}>
        {({ key, json, previousJson }) => (
          <div key={key}>
            {previousJson !== undefined && (
              <del className="change bad">
                <JsonMember name={key} json={previousJson} />
              </del>
            )}
            {json === undefined ? (
              <p className="note">Removed {key}, which an earlier visit had stored.</p>
            ) : (
              <ins className="change good">
                <JsonMember name={key} json={json} />
              </ins>
            )}
          </div>
        )}
      </Some>
      {changes.length === 0 && <p className="note muted">No change to the state in these events.</p>}
    </>
  );
}

function AttemptLine({ attempt, many, scale }: { attempt: Attempt; many: boolean; scale: Scale }): ReactNode {
  const { itemIndex, number = "", workerId, outcome, costUnits, error, stack } = attempt;
  const title = `${many ? `item ${itemIndex}, ` : ""}attempt ${number}`;
  const remark = [
    workerId && `on ${workerId}`,
    costUnits && `cost ${digits(costUnits)}`,
    outcome === "suspended" && "suspended to wait",
  ]
    .filter(Boolean)
    .join(", ");
  return (
    <>
      <Line period={attempt} {...{ title, remark, scale }} />
      {error !== undefined && (
        <pre className="error">
          <LongText text={stack?.includes(error) ? stack : `${error}\n${stack ?? ""}`.trim()} />
        </pre>
      )}
    </>
  );
}

function HandlerStepLine({
  step,
  many,
  scale,
}: {
  step: HandlerStep;
  many: boolean;
  scale: Scale;
}): ReactNode {
  const { itemIndex, name, outcome, costUnits, reservedCostUnits, prompt, error, outputJson } = step;
  const remark = [
    costUnits
      ? `cost ${digits(costUnits)}`
      : outcome === "open" && reservedCostUnits && `reserved ${digits(reservedCostUnits)}`,
    outcome === "stopped" && "did not finish",
    prompt,
  ]
    .filter(Boolean)
    .join(", ");
  const line = (
    <Line period={step} title={many ? `item ${itemIndex}, ${name}` : name} {...{ remark, scale }} />
  );
  return (
    <>
      {outputJson ? <Fold summary={line}>{() => <JsonMember name="result" json={outputJson} />}</Fold> : line}
      {error !== undefined && (
        <pre className="error">
          <LongText text={error} />
        </pre>
      )}
    </>
  );
}

/** An event's cost is its attempt's total, and includes what earlier events have shown. */
function aboutAttempt(
  step: string,
  fields: { itemIndex: number; costUnits: bigint; attempt?: number },
): string {
  const { itemIndex, attempt, costUnits } = fields;
  const which = [`"${step}"`, itemIndex > 0 && `item ${itemIndex}`, attempt && `attempt ${attempt}`];
  return `${which.filter(Boolean).join(", ")} (cost ${digits(costUnits)} in all)`;
}

function describe({ kind, step }: RunEvent): string {
  const name = words(kind.case ?? "");
  switch (kind.case) {
    case "costReported":
      return `${name}: ${aboutAttempt(step, kind.value)}`;
    case "taskCompleted":
      return `late result: ${aboutAttempt(step, kind.value)} succeeded with ${kind.value.outputJson}`;
    case "taskFailed":
      return `late result: ${aboutAttempt(step, kind.value)} failed: ${kind.value.message}`;
    case "taskReleased":
      return `late result: ${aboutAttempt(step, kind.value)} was handed back`;
    case "runFailed":
      return `${name}: ${kind.value.failure?.message ?? ""}`;
    case "runCancelled":
      return `${name} ${kind.value.reason}`;
    case "budgetChanged":
      return `${name} to ${kind.value.budget ? toJsonString(BudgetSchema, kind.value.budget, { useProtoFieldName: true }) : ""}`;
    case "workflowsStarted":
      return `started ${count(kind.value.count, "run")}`;
    case "artifactWritten":
      return `${name}: ${kind.value.artifact?.name ?? ""}, ${digits(kind.value.artifact?.sizeBytes ?? 0)} bytes`;
    case "signalReceived":
      return `${name}: ${kind.value.name} ${kind.value.dataJson}`;
    case "gateAnswered":
      return `${name}: ${GateAnswer[kind.value.answer].toLowerCase()} ${kind.value.dataJson}`;
    case "dependenciesChanged": {
      const { completedIds: completed, failedIds: failed, retriedIds: retried } = kind.value;
      return Object.entries({ completed, failed, retried })
        .filter(([, ids]) => ids.length > 0)
        .map(([what, ids]) => `${count(ids.length, "run")} ${what}: ${ids.join(", ")}`)
        .join("; ");
    }
    default:
      return name;
  }
}
