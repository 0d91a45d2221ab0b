import { type Step, WaitMode } from "@weir/sdk/proto";
import { lengthOf } from "../format.js";

export interface Jump {
  /** A step's name, or "_end". */
  to: string;
  when: string;
}

export const nameOf = (step: Step, index: number): string => step.name || String(index);

function shareOf({ mode, quorum }: { mode: WaitMode; quorum: number }): string {
  if (mode === WaitMode.QUORUM) return String(quorum);
  return mode === WaitMode.ANY ? "any" : "all";
}

export function summaryOf({ kind }: Step): string {
  switch (kind.case) {
    case "task":
      return `task ${kind.value.handler}`;
    case "forEach":
      return `${kind.value.task?.handler ?? ""} for each of ${kind.value.itemsKey}`;
    case "parallel":
      return `in parallel: ${kind.value.tasks.map(({ handler }) => handler).join(", ")}`;
    case "startWorkflows":
      return `start ${kind.value.target.value?.name ?? ""} for each of ${kind.value.itemsKey}`;
    case "runWorkflow":
      return `run ${kind.value.target.value?.name ?? ""}`;
    case "waitForWorkflow":
      return `wait for run ${kind.value.source.value ?? ""}`;
    case "waitForWorkflows":
      return `wait for ${shareOf(kind.value)} of ${kind.value.groupKey || kind.value.stateKey || "the listed runs"}`;
    case "waitForSignal":
      return `wait for signal ${kind.value.name}`;
    case "waitForSignals":
      return `wait for ${shareOf(kind.value)} of ${kind.value.names.join(", ")}`;
    case "delay":
      return `delay ${lengthOf(kind.value.duration)}`;
    case "repeat":
      return `repeat, at most ${kind.value.maxIterations} times`;
    case "gate":
      return kind.value.prompt ? `gate: ${kind.value.prompt}` : "gate";
    default:
      return kind.case ?? "";
  }
}

function ownJumps({ kind }: Step): Jump[] {
  switch (kind.case) {
    case "task":
      return kind.value.nextSteps.map((to) => ({ to, when: "if chosen" }));
    case "branch":
      return [
        ...kind.value.cases.map(({ nextStep, when }) => ({ to: nextStep, when: `if ${when}` })),
        { to: kind.value.defaultStep, when: "otherwise" },
      ];
    case "repeat":
      return [
        { to: kind.value.fromStep, when: `${kind.value.condition.case} ${kind.value.condition.value}` },
      ];
    case "gate":
      return [{ to: kind.value.onReject, when: "if rejected" }];
    default:
      return [];
  }
}

export const jumpsOf = (step: Step): Jump[] =>
  [...ownJumps(step), { to: step.onTimeout, when: "on timeout" }].filter(({ to }) => to);

/** What the filter of a wait for signals lets through. */
export function signalRuleOf({ kind }: Step): string | undefined {
  if (kind.case !== "waitForSignal" && kind.case !== "waitForSignals") return undefined;
  const { match = {}, correlationKey, onlyNew } = kind.value.filter ?? {};
  const conditions = [
    Object.keys(match).length > 0 && `has ${JSON.stringify(match)}`,
    Boolean(correlationKey) && `has the same ${JSON.stringify(correlationKey)} as the state`,
    onlyNew && "arrives after the step began",
  ].filter(Boolean);
  return conditions.length > 0 ? `The step takes only a signal that ${conditions.join(" and ")}.` : undefined;
}
