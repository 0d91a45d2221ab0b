import type { JsonObject, MessageInitShape } from "@bufbuild/protobuf";
import { isLosslessNumber } from "lossless-json";
import { ifSet } from "../../checks.js";
import { invalid } from "../../errors.js";
import { parseJson, stringifyJson } from "../../json.js";
import type * as pb from "../../proto.js";
import {
  checkStep,
  draftWait,
  encodeMode,
  type ModeOptions,
  type StepDraft,
  TIMEOUT_KEYS,
  type WaitOptions,
} from "../draft.js";

export interface SignalWaitOptions<Key extends string = string> extends WaitOptions<Key> {
  /** Take only a signal whose data contains these values, at any depth. */
  match?: JsonObject;
  /** Take only a signal whose data agrees with the state on this key. */
  correlationKey?: string;
  /** Take only a signal that arrived after this visit of the step began. */
  onlyNew?: boolean;
}

const KEYS = [...TIMEOUT_KEYS, "resultKey", "match", "correlationKey", "onlyNew"] as const;

/** A match travels as a protobuf Struct, whose numbers are doubles. */
function checkDoubles(value: unknown): void {
  if (typeof value === "bigint" || isLosslessNumber(value)) {
    throw invalid(`match cannot hold ${String(value)} exactly: use a string, or correlationKey`);
  }
  if (typeof value === "object" && value !== null) Object.values(value).forEach(checkDoubles);
}

function encodeMatch(match: JsonObject): JsonObject {
  const json = stringifyJson(match, "match");
  if (!json.startsWith("{")) throw invalid("match must be an object");
  const copy = parseJson(json);
  checkDoubles(copy);
  return copy as JsonObject;
}

function encodeFilter(
  options: SignalWaitOptions,
): MessageInitShape<typeof pb.SignalFilterSchema> | undefined {
  const { match, correlationKey, onlyNew } = options;
  if (match === undefined && !correlationKey && !onlyNew) return undefined;
  return { match: ifSet(match, encodeMatch), correlationKey, onlyNew };
}

export function waitForSignalStep(name: string, options: SignalWaitOptions): StepDraft {
  checkStep("a wait for a signal", options, KEYS);
  const value = { name, resultKey: options.resultKey, filter: encodeFilter(options) };
  return { ...draftWait(options), kind: { case: "waitForSignal", value } };
}

export function waitForSignalsStep(
  names: readonly string[],
  options: SignalWaitOptions & ModeOptions,
): StepDraft {
  checkStep("a wait for signals", options, [...KEYS, "mode", "quorum"]);
  if (!Array.isArray(names)) throw invalid("a wait for signals takes a list of names");
  const value = {
    names: names.slice(),
    resultKey: options.resultKey,
    filter: encodeFilter(options),
    ...encodeMode(options),
  };
  return { ...draftWait(options), kind: { case: "waitForSignals", value } };
}
