import { RunStatus } from "@weir/sdk/proto";
import type { Params } from "../route.js";

export interface Filter {
  workflowName: string;
  statuses: RunStatus[];
  labels: Record<string, string>;
  startedByRunId: string;
  compensationFailed: boolean;
}

export const statusParam = (statuses: RunStatus[]): string =>
  statuses.map((status) => RunStatus[status].toLowerCase()).join(",");

/** Quotes whatever would otherwise be read as a separator. */
export const labelParam = (key: string, value: string): string =>
  [key, value].map((text) => (/[\s,="]/.test(text) ? JSON.stringify(text) : text)).join("=");

const LABEL = /("(?:[^"\\]|\\.)*"|[^\s,=]+)(?:\s*=\s*("(?:[^"\\]|\\.)*"|[^\s,]*))?/g;

function unquote(text: string): string {
  try {
    return text.startsWith('"') ? (JSON.parse(text) as string) : text;
  } catch {
    return text;
  }
}

export function filterOf({
  workflow = "",
  status = "",
  labels = "",
  parent = "",
  compensation,
}: Params): Filter {
  const named = status.toUpperCase().split(",");
  return {
    workflowName: workflow,
    statuses: Object.values(RunStatus).filter(
      (value): value is RunStatus => typeof value === "number" && named.includes(RunStatus[value]),
    ),
    labels: Object.fromEntries(
      [...labels.matchAll(LABEL)].map(([, key = "", value = ""]) => [unquote(key), unquote(value)]),
    ),
    startedByRunId: parent,
    compensationFailed: compensation === "failed",
  };
}
