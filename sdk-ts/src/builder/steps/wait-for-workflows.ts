import { checkKeys } from "../../checks.js";
import { invalid } from "../../errors.js";
import { encodeMode, type ModeOptions, type StepDraft, type WaitOptions } from "../draft.js";

/** One run: by its id, or by the state key that holds its id. */
export type RunSource<StateKey = string> = { runId: string } | { stateKey: StateKey };

/** Several runs: by their ids, by the state key that holds them, or by the group that started them. */
export type RunsSource<StateKey = string> =
  { runIds: readonly string[] } | { stateKey: StateKey } | { group: string };

function checkSource<T extends object>(source: T, known: readonly (keyof T & string)[]): T {
  checkKeys("the source of a wait", source, known);
  if (Object.values(source).filter((value) => value !== undefined).length !== 1) {
    throw invalid(`a wait takes exactly one of ${known.join(", ")}`);
  }
  return source;
}

export function waitForWorkflowStep(from: RunSource, options: WaitOptions<string>): StepDraft {
  checkKeys("a wait for a run", options, ["name", "resultKey"]);
  const { runId, stateKey = "" } = checkSource<{ runId?: string; stateKey?: string }>(from, [
    "runId",
    "stateKey",
  ]);
  const source =
    runId === undefined
      ? ({ case: "stateKey", value: stateKey } as const)
      : ({ case: "runId", value: runId } as const);
  return {
    name: options.name,
    kind: { case: "waitForWorkflow", value: { source, resultKey: options.resultKey } },
  };
}

export function waitForWorkflowsStep(
  from: RunsSource,
  options: WaitOptions<string> & ModeOptions,
): StepDraft {
  checkKeys("a wait for runs", options, ["name", "resultKey", "mode", "quorum"]);
  const source = checkSource<{ runIds?: readonly string[]; stateKey?: string; group?: string }>(from, [
    "runIds",
    "stateKey",
    "group",
  ]);
  const value = {
    runIds: source.runIds?.slice(),
    stateKey: source.stateKey,
    groupKey: source.group,
    resultKey: options.resultKey,
    ...encodeMode(options),
  };
  return { name: options.name, kind: { case: "waitForWorkflows", value } };
}
