import type { Handler } from "../../handler.js";
import { checkStep, encodeCount, encodeMode, type ModeOptions, type StepDraft } from "../draft.js";
import { draftTask, TASK_KEYS, type TaskOptions } from "./task.js";

export interface ForEachOptions<Name extends string = string, Key extends string = string>
  extends Omit<TaskOptions, "nextSteps">, ModeOptions {
  name?: Name;
  /** Defaults to "<step name>_results". */
  resultKey?: Key;
  /** Items in flight at once. */
  maxConcurrency?: number;
  /** In mode "all": how many items may fail without failing the step. */
  maxFailures?: number;
  /** Keep counts and failures only. */
  discardOutputs?: boolean;
}

export interface ForEachResult<Out> {
  total: number;
  succeeded: number;
  failed: number;
  skipped: number;
  /** The first result to arrive. */
  winner: { index: number; output: Out } | null;
  results: { index: number; output: Out }[];
  failures: { index: number; error: string }[];
}

const KEYS = ["resultKey", "mode", "quorum", "maxConcurrency", "maxFailures", "discardOutputs"] as const;

export function forEachStep(itemsKey: string, handler: Handler | string, options: ForEachOptions): StepDraft {
  checkStep("a for-each", options, [...TASK_KEYS, ...KEYS]);
  const { task, ...draft } = draftTask(handler, options);
  const value = {
    itemsKey,
    task,
    resultKey: options.resultKey,
    ...encodeMode(options),
    maxConcurrency: encodeCount("maxConcurrency", options.maxConcurrency, 0),
    maxFailures: encodeCount("maxFailures", options.maxFailures, 0),
    discardOutputs: options.discardOutputs,
  };
  return { ...draft, needsName: !options.resultKey, kind: { case: "forEach", value } };
}
