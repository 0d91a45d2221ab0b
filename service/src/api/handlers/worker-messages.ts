import type * as pb from "@weir/sdk/proto";
import type { Result } from "../../engine/model/attempts.js";
import { DEFAULT_QUEUE } from "../../engine/steps/task-plan.js";
import { invalid } from "../../engine/support/errors.js";
import {
  type CostReport,
  parseToken,
  type TaskReport,
  type Token,
  type WorkerSpec,
} from "../../runtime/replica.js";
import { readDurationMs } from "../validate.js";

// Reads the parts that the worker's stream and the unary calls have in common.

const LONGEST_RELEASE_MS = 365 * 24 * 3_600_000;

export function readWorker(
  namespace: string,
  { queue, workerId, handlers }: pb.PollTasksRequest | pb.WorkerHello,
): WorkerSpec {
  const costs = new Map(handlers.map(({ name, costUnits }) => [name, Number(costUnits)]));
  return { namespace, queue: queue || DEFAULT_QUEUE, workerId, costs };
}

export function readToken(text: string, field: string, index?: number, rest = ""): Token {
  const token = parseToken(text);
  if (!token)
    throw invalid(
      index === undefined ? field : `${field}[${String(index)}]${rest}`,
      "is not the token of a leased task",
    );
  return token;
}

export function readTokens(texts: readonly string[], field: string): Token[] {
  return texts.map((text, index) => readToken(text, field, index));
}

export function readCosts(costs: readonly pb.TaskCost[]): CostReport[] {
  return costs.map(({ token, costUnits }, index) => ({
    token: readToken(token, "costs", index, ".token"),
    costUnits: Number(costUnits),
  }));
}

function readResult({ outcome }: pb.TaskResult, index: number): Result {
  if (outcome.case === "outputJson") return { kind: "output", json: outcome.value };
  if (outcome.case === "error") {
    const { message, stack, permanent } = outcome.value;
    return { kind: "error", message, stack, permanent };
  }
  if (outcome.case === "suspend") return { kind: "release", afterMs: 0 };
  const path = `results[${String(index)}].release_after`;
  return { kind: "release", afterMs: readDurationMs(outcome.value, path, LONGEST_RELEASE_MS) };
}

function stepKeysOf({ outcome }: pb.TaskResult): readonly string[] | undefined {
  if (outcome.case === "suspend") return outcome.value.keys;
  return outcome.case === "error" ? outcome.value.uncaughtKeys : undefined;
}

export function readReports(results: readonly pb.TaskResult[]): TaskReport[] {
  return results.map((given, index) => ({
    token: readToken(given.token, "results", index, ".token"),
    result: readResult(given, index),
    costUnits: given.costUnits === undefined ? undefined : Number(given.costUnits),
    interrupted: given.interrupted,
    stillRunning: given.stillRunning,
    stepKeys: stepKeysOf(given),
  }));
}

export function bytesOfReports(reports: readonly TaskReport[]): number {
  let bytes = 0;
  for (const { result } of reports) {
    if (result.kind === "output") bytes += result.json.length;
    else if (result.kind === "error") bytes += result.message.length + result.stack.length;
  }
  return bytes;
}
