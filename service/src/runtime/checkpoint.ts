import type { Offer } from "../engine/owed.js";
import { toSnapshot } from "../engine/snapshot.js";
import type { Context } from "./context.js";
import { type Head, headerOf, runBytes } from "./head.js";

/** Replaying less than this is as quick as reading a snapshot. */
const SMALLEST_TAIL_BYTES = 32 * 1024;
/** A snapshot only saves time, so a run too large for one goes without. */
const LARGEST_SNAPSHOT_BYTES = 15 * 1024 * 1024;

/** Waits until the tail outweighs a snapshot, so that snapshots at most double what a run writes. */
async function snapshotIfWorthIt(
  { store }: Context,
  { run, position, journalBytes, snapshot }: Head,
): Promise<void> {
  const tailBytes = journalBytes - snapshot.journalBytes;
  if (tailBytes <= SMALLEST_TAIL_BYTES || tailBytes <= Math.max(snapshot.bytes, runBytes(run))) return;
  const text = toSnapshot(run);
  if (Buffer.byteLength(text) <= LARGEST_SNAPSHOT_BYTES) {
    await store.writeSnapshot({ runId: run.id, position, namespace: run.origin.namespace, text });
  }
  snapshot.journalBytes = journalBytes;
  snapshot.bytes = text.length;
}

/** Brings the run's header, and its snapshot if that pays, up to this head. */
export async function checkpoint(
  context: Context,
  head: Head,
  offers: readonly Offer[],
  dueMs: number | undefined,
): Promise<void> {
  await snapshotIfWorthIt(context, head);
  await context.io.writeHeader.add(headerOf(head, offers, dueMs));
}
