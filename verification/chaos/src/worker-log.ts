import { readFileSync, writeSync } from "node:fs";
import type { Task } from "@weir/sdk";

/** A task that a worker was handed. The stamp is unique to this execution, and goes into its output. */
export interface Handed {
  readonly stamp: string;
  readonly runId: string;
  readonly taskId: string;
  readonly item: number;
  readonly attempt: number;
}

/** Something that a handler really did, outside Weir. */
export interface Deed {
  readonly kind: "spent" | "charged" | "refunded";
  readonly runId: string;
  /** For a refund, that of the charge. */
  readonly taskId: string;
  readonly timeMs: number;
}

/** What all the workers were told, and did. */
export interface WorkerLog {
  readonly handed: Handed[];
  /** The stamps of the outputs that the service said it had stored, in time or late. */
  readonly accepted: string[];
  readonly deeds: Deed[];
}

let executions = 0;

/** Written at once, to the file that is the worker's stdout, so that it survives `kill -9`. */
function write(entry: Partial<WorkerLog>): void {
  writeSync(1, `${JSON.stringify(entry)}\n`);
}

export function logHanded({ runId, id, itemIndex, attempt }: Task): string {
  const stamp = `stamp/${process.env.CHAOS_WORKER}/${executions++}`;
  write({ handed: [{ stamp, runId, taskId: id, item: itemIndex, attempt }] });
  return stamp;
}

export function logDeed(kind: Deed["kind"], { runId, id }: Task, taskId = id): void {
  write({ deeds: [{ kind, runId, taskId, timeMs: Date.now() }] });
}

export function logAccepted(accepted: string[]): void {
  if (accepted.length > 0) write({ accepted });
}

export function stampsIn(json: string): string[] {
  return json.match(/stamp\/[^"]+/g) ?? [];
}

export function workerOf(stamp: string): string | undefined {
  return stamp.split("/")[1];
}

export function readWorkerLogs(paths: readonly string[]): WorkerLog {
  // What follows the last line break is empty, or was cut short by a kill.
  const lines = paths.flatMap((path) => readFileSync(path, "utf8").split("\n").slice(0, -1));
  const entries = lines.map((line) => JSON.parse(line) as Partial<WorkerLog>);
  return {
    handed: entries.flatMap(({ handed = [] }) => handed),
    accepted: entries.flatMap(({ accepted = [] }) => accepted),
    deeds: entries.flatMap(({ deeds = [] }) => deeds),
  };
}
