import { EVENT_TYPES } from "../engine/apply.js";
import { addressOf, sha256 } from "../engine/ids.js";
import type { Offer } from "../engine/owed.js";
import { isFinal } from "../engine/run.js";
import { toSnapshot } from "../engine/snapshot.js";
import type { Context } from "./context.js";
import { type Head, headerOf, runBytes } from "./head.js";
import { trimJournal } from "./trimming.js";

/** Replaying less than this is as quick as reading a snapshot. */
const SMALLEST_TAIL_BYTES = 32 * 1024;
/** A snapshot only saves time, so a run too large for one goes without. */
const LARGEST_SNAPSHOT_BYTES = 15 * 1024 * 1024;

/** Waits until the tail outweighs a snapshot, so that snapshots at most double what a run writes. Says whether it wrote one. */
async function snapshotIfWorthIt(context: Context, head: Head): Promise<boolean> {
  const { run, position, journalBytes, snapshot } = head;
  const tailBytes = journalBytes - snapshot.journalBytes;
  if (tailBytes <= SMALLEST_TAIL_BYTES || tailBytes <= Math.max(snapshot.bytes, runBytes(run))) return false;
  const text = toSnapshot(run);
  const fits = Buffer.byteLength(text) <= LARGEST_SNAPSHOT_BYTES;
  if (fits)
    await context.store.writeSnapshot({
      runId: run.id,
      position,
      namespace: run.origin.namespace,
      text,
      eventTypes: EVENT_TYPES.size,
    });
  snapshot.journalBytes = journalBytes;
  snapshot.bytes = text.length;
  return fits;
}

/** Edges to this carry no news. They only tell retention that a run is needed. */
export function keepAddress(address: string): string {
  return `keep:${address}`;
}

/** Above the epoch of any real wait, so these edges last until the run is deleted. */
const KEEP_EPOCHS = 9e9;

/** Records the runs that a later step may wait for: those that the definition names, and those that joined a group. */
export async function keepNeeded({ io }: Context, { run, snapshot }: Head): Promise<void> {
  const { needs, steps } = run.plan;
  const joins = run.groups.size > 0 && steps.some(({ start }) => start?.keys);
  if (isFinal(run) || (needs.runs.length === 0 && !joins)) return;
  const ids = [...needs.runs.map(({ id }) => id), ...(joins ? run.groups.valuesArray().flat() : [])];
  const epoch = KEEP_EPOCHS + parseInt(sha256(ids.join()).slice(0, 7), 16);
  if (snapshot.keptEpoch === epoch) return;
  const addresses = ids.map((id) => keepAddress(addressOf(id)));
  await io.addWait.add({
    namespace: run.origin.namespace,
    waiterId: run.id,
    epoch,
    addresses,
    home: "",
    homeUntilMs: 0,
  });
  snapshot.keptEpoch = epoch;
}

/** Brings the run's header, and its snapshot if that pays, up to this head. */
export async function checkpoint(
  context: Context,
  head: Head,
  offers: readonly Offer[],
  dueMs: number | undefined,
): Promise<void> {
  await keepNeeded(context, head);
  const wroteSnapshot = await snapshotIfWorthIt(context, head);
  await context.io.writeHeader.add(headerOf(head, offers, dueMs));
  // Only the header tells a load that there is a snapshot.
  if (wroteSnapshot) await trimJournal(context, head);
}
