import { checkKeys } from "../../checks.js";
import { invalid } from "../../errors.js";
import {
  checkStep,
  draftWait,
  encodeMode,
  type ModeOptions,
  type StepDraft,
  TIMEOUT_KEYS,
  type WaitOptions,
} from "../draft.js";

/** One run: by its id, or by the state key that holds its id. */
export type RunSource<StateKey = string> = { runId: string } | { stateKey: StateKey };

/** Several runs: by their ids, by the state key that holds them, or by the group that started them. */
export type RunsSource<StateKey = string> =
  { runIds: readonly string[] } | { stateKey: StateKey } | { group: string };

export interface RunWaitOptions<Key extends string = string> extends WaitOptions<Key> {
  /** The ids are idempotency keys, of runs that need not exist yet. */
  byKey?: boolean;
}

export interface RunsWaitOptions<Key extends string = string> extends RunWaitOptions<Key>, ModeOptions {
  /** Once an "any" or quorum wait is met, cancel those of the other runs that this run started. */
  cancelRemaining?: boolean;
}

const KEYS = [...TIMEOUT_KEYS, "resultKey", "byKey"] as const;

function checkSource<T extends object>(source: T, known: readonly (keyof T & string)[]): T {
  checkKeys("the source of a wait", source, known);
  if (Object.values(source).filter((value) => value !== undefined).length !== 1) {
    throw invalid(`a wait takes exactly one of ${known.join(", ")}`);
  }
  return source;
}

export function waitForWorkflowStep(from: RunSource, options: RunWaitOptions): StepDraft {
  checkStep("a wait for a run", options, KEYS);
  const { runId, stateKey = "" } = checkSource<{ runId?: string; stateKey?: string }>(from, [
    "runId",
    "stateKey",
  ]);
  const source =
    runId === undefined
      ? ({ case: "stateKey", value: stateKey } as const)
      : ({ case: "runId", value: runId } as const);
  return {
    ...draftWait(options),
    kind: { case: "waitForWorkflow", value: { source, resultKey: options.resultKey, byKey: options.byKey } },
  };
}

export function waitForWorkflowsStep(from: RunsSource, options: RunsWaitOptions): StepDraft {
  checkStep("a wait for runs", options, [...KEYS, "mode", "quorum", "cancelRemaining"]);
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
    byKey: options.byKey,
    cancelRemaining: options.cancelRemaining,
    ...encodeMode(options),
  };
  return { ...draftWait(options), kind: { case: "waitForWorkflows", value } };
}
