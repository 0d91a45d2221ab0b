import { addressOf } from "../../engine/support/ids.js";
import type { Header } from "../store.js";
import type { Update } from "./database.js";
import { laneField } from "./documents.js";

function updateOf(header: Header, runIds: readonly string[]): Update {
  const { runId, position, status, dueMs, endedMs, hasSnapshot } = header;
  const multi = runIds.length > 1;
  const runs = multi
    ? { _id: { $in: runIds.map(addressOf) }, id: { $in: runIds } }
    : { _id: addressOf(runId), id: runId };
  const lane = laneField(header);
  const undoFailed = header.undoFailed === true || undefined;
  return {
    q: { ...runs, position: { $lte: position } },
    u: {
      $set: {
        position,
        status,
        due: dueMs,
        ended: endedMs,
        lane,
        snapshot: hasSnapshot || undefined,
        undoFailed,
      },
      $unset: {
        claim: 1,
        due: dueMs === undefined || undefined,
        lane: lane === undefined || undefined,
        undoFailed: !undoFailed || undefined,
      },
    },
    multi,
    hint: "_id_",
  };
}

/**
 * Runs that ended together have equal headers, and one update for them all costs MongoDB a third less. Not on a
 * sharded cluster, where an update of many documents can miss one that is being moved.
 */
export function headerUpdates(headers: readonly Header[], sharded: boolean): Update[] {
  const groups = new Map<string | number, { header: Header; runIds: string[] }>();
  headers.forEach((header, index) => {
    const { runId, position, status, dueMs, endedMs, lanes, hasSnapshot, undoFailed } = header;
    const shares = !sharded && endedMs !== undefined && dueMs === undefined && lanes.length === 0;
    const key = shares ? [position, status, endedMs, hasSnapshot, undoFailed].join() : index;
    if (!groups.get(key)?.runIds.push(runId)) groups.set(key, { header, runIds: [runId] });
  });
  return Array.from(groups.values(), ({ header, runIds }) => updateOf(header, runIds));
}
