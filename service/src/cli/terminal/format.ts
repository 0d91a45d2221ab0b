import { type DescMessage, type JsonObject, type MessageShape, toJson } from "@bufbuild/protobuf";
import type { Duration, Timestamp } from "@bufbuild/protobuf/wkt";
import { explainRun } from "@weir/sdk/explain";
import * as pb from "@weir/sdk/proto";
import { answerCommands, gateOf } from "./gate.js";
import { shorten, table } from "./text.js";

const NAMES_SHOWN = 10;
const STATE_CHARACTERS = 500;
const DETAIL_CHARACTERS = 200;
const UNIT_SECONDS = { d: 86_400, h: 3600, m: 60, s: 1 };

export function timeText(time: Timestamp | undefined): string {
  return time ? new Date(Number(time.seconds) * 1000).toISOString().replace(".000", "") : "";
}

export function durationText(duration: Duration | undefined): string {
  if (!duration) return "";
  let leftSeconds = Number(duration.seconds);
  let text = "";
  for (const [unit, seconds] of Object.entries(UNIT_SECONDS)) {
    if (leftSeconds >= seconds) text += `${Math.floor(leftSeconds / seconds)}${unit}`;
    leftSeconds %= seconds;
  }
  return text || "0s";
}

export function statusText(run: pb.Run): string {
  const name = pb.RunStatusSchema.value[run.status]?.localName.toLowerCase() ?? String(run.status);
  const failedCount = run.compensation?.failedCount ?? 0;
  if (failedCount > 0)
    return `${name} (${failedCount} ${failedCount === 1 ? "COMPENSATION" : "COMPENSATIONS"} FAILED)`;
  const gate = gateOf(run);
  return gate ? `${name} (needs ${gate.needs})` : name;
}

/** As an export spells it: the contract's names, and 64-bit integers as strings. */
export function fieldsOf<Schema extends DescMessage>(
  schema: Schema,
  message: MessageShape<Schema>,
): JsonObject {
  return toJson(schema, message, { useProtoFieldName: true, alwaysEmitImplicit: true }) as JsonObject;
}

/** The state is spliced in as text, so that its numbers keep every digit. */
export function runJson(run: pb.Run, extra: JsonObject = {}): string {
  const { state_json: _text, ...fields } = fieldsOf(pb.RunSchema, run);
  const json = JSON.stringify({ ...fields, explanation: explainRun(run), ...extra });
  return run.stateJson ? `${json.slice(0, -1)},"state":${run.stateJson}}` : json;
}

export function statusLines(run: pb.Run): string[] {
  const { wait, compensation } = run;
  const rows: [string, string][] = [
    ["Run", run.id],
    ["Workflow", run.workflowName],
    ["Version", run.definitionVersion],
    ["Hash", run.definitionHash],
    ["Key", run.idempotencyKey],
    ["Labels", names(Object.entries(run.labels).map((pair) => pair.join("=")))],
    ["Started by", run.startedByRunId],
    ["Status", statusText(run)],
    ...headed("Answer with", answerCommands(run)),
    ["Undone", compensation ? `${compensation.undoneCount} by compensation` : ""],
    ["Not undone", names([...new Set(compensation?.failedSteps)])],
    ["Try again with", compensation?.failedCount && run.endTime ? `weir retry ${run.id}` : ""],
    ["Step", run.currentStep && `${run.currentStep} (${run.currentStepIndex + 1} of ${run.totalSteps})`],
    ["Dispatched", timeText(run.createTime)],
    ["Deadline", timeText(run.deadlineTime)],
    ["Ended", timeText(run.endTime)],
    ["Waiting for", names(wait?.remaining)],
    ["Matched", names(wait?.matched)],
    ["Failed", names(wait?.failed ?? run.failure?.dependencyIds)],
    ["Unread signals", names(run.pendingSignals)],
    ...headed("Artifacts", table(run.artifacts.map(({ name, sizeBytes }) => [name, `${sizeBytes} bytes`]))),
    ...headed("Budget", budgetLines(run.budget)),
    ["State", shorten(run.stateJson, STATE_CHARACTERS)],
  ];
  return [explainRun(run), "", ...table(rows.filter(([, value]) => value))];
}

function headed(heading: string, lines: string[]): [string, string][] {
  return lines.map((line, index) => [index === 0 ? heading : "", line]);
}

function budgetLines(budget: pb.BudgetStatus | undefined): string[] {
  const usage = budget?.usage;
  const reserved = (units: bigint | undefined): string => (units ? `, ${units} more reserved` : "");
  const used: Record<string, [number | bigint | undefined, string?]> = {
    max_transitions: [usage?.transitions],
    max_state_bytes: [usage?.stateBytes],
    max_cost_units: [usage?.costUnits, reserved(usage?.reservedCostUnits)],
    max_started_workflows: [usage?.startedWorkflows],
    max_tree_cost_units: [usage?.tree?.costUnits, reserved(usage?.tree?.reservedCostUnits)],
    max_tree_runs: [usage?.tree?.runs],
    max_artifact_bytes: [usage?.artifactBytes || undefined],
  };
  const limits = budget?.limits ? fieldsOf(pb.BudgetSchema, budget.limits) : {};
  return table(
    pb.BudgetSchema.fields.flatMap(({ name }) => {
      const [amount, rest = ""] = used[name] ?? [];
      const limit = limits[name] as number | string | undefined;
      if (amount === undefined) return limit === undefined ? [] : [[name, String(limit)]];
      return [[name, `${amount} used${limit === undefined ? ", no limit" : ` of ${limit}`}${rest}`]];
    }),
  );
}

function names(all: readonly string[] = []): string {
  const more = all.length > NAMES_SHOWN ? ` and ${all.length - NAMES_SHOWN} more` : "";
  return all.slice(0, NAMES_SHOWN).join(", ") + more;
}

/** Of fixed widths, since events are printed as they come. */
export function eventLine(event: pb.RunEvent): string {
  const kind = event.kind.case ? pb.RunEventSchema.field[event.kind.case].name : "unknown";
  const fields = toJson(pb.RunEventSchema, event, { useProtoFieldName: true }) as Record<string, JsonObject>;
  const details = Object.entries({ ...fields[kind], ...(event.actor ? { by: event.actor } : {}) }).map(
    ([name, value]) =>
      `${name.replace(/_json$/, "")}=${shorten(typeof value === "string" ? value : JSON.stringify(value), DETAIL_CHARACTERS)}`,
  );
  return [String(event.sequence).padStart(4), timeText(event.time), kind.padEnd(20), event.step, ...details]
    .filter(Boolean)
    .join("  ")
    .trimEnd();
}
