import type * as pb from "@weir/sdk/proto";
import type { Run } from "../../engine/model/run.js";
import { takeBounded, type TreeUsage } from "../../runtime/replica.js";
import { runView } from "../views/run-view.js";

/** What the lists of runs in a status may take together with its state. The other fields have limits of their own. */
const STATE_AND_LISTS_BYTES = 3.4 * 1024 * 1024;

/** Well within the 4 MiB that a gRPC client reads by default. One item alone may be larger, but fits too. */
export const MESSAGE_BYTES = 1024 * 1024;

/** Removes and returns as many items as belong in one message of a stream. */
export function takeMessage<T>(items: T[], bytesOf: (item: T) => number): T[] {
  return takeBounded(items, 1000, MESSAGE_BYTES, bytesOf);
}

/** The statuses that have a large state. Its size is known, and counting it again would be slow. */
const weighed = new WeakMap<object, number>();

/** No less than the bytes of a message on the wire, and far cheaper than encoding it. */
export function weigh(value: unknown): number {
  if (typeof value === "string")
    return value.length < 1000 ? 3 * value.length + 4 : Buffer.byteLength(value) + 8;
  if (typeof value !== "object" || value === null) return 12;
  let bytes = weighed.get(value);
  if (bytes) return bytes;
  bytes = 8;
  for (const key in value)
    bytes += (key.length > 20 ? weigh(key) : 4) + weigh((value as Record<string, unknown>)[key]);
  return bytes;
}

/** A guess at the size of a run's whole status, for a call that must have room before it makes one. */
export function statusBytes({ state, output, progress: { wait } }: Run): number {
  return state.bytes + 100 * (wait?.ids.length ?? 0) + 200 * output.artifacts.size;
}

/** A status that a gRPC client reads by default. Long lists of runs are cut short for it; a wait keeps its counts. */
export function fittedView(run: Run, whole = true, tree?: TreeUsage): pb.Run {
  const view = runView(run, whole, tree);
  const { wait, failure } = view;
  let roomBytes = STATE_AND_LISTS_BYTES - (whole ? run.state.bytes : 0);
  const lists = [
    failure?.cycle,
    failure?.dependencyIds,
    wait?.failed,
    wait?.remaining,
    wait?.matched,
    wait?.waitingFor,
  ];
  for (const list of lists) {
    const firstOver = list?.findIndex((member) => (roomBytes -= Buffer.byteLength(member) + 3) < 0) ?? -1;
    if (firstOver >= 0) list?.splice(firstOver);
  }
  if (whole && run.state.bytes > 1000)
    weighed.set(view, weigh({ ...view, stateJson: "" }) + run.state.bytes + 8);
  return view;
}
