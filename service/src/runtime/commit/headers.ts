import { type Entity, entityOf, EVENT_TYPES } from "../../engine/entity.js";
import { isFinal } from "../../engine/model/run.js";
import type { Offer } from "../../engine/owed.js";
import { toSnapshot } from "../../engine/snapshot.js";
import { addressOf, sha256 } from "../../engine/support/ids.js";
import type { Context } from "../support/context.js";
import { type AnyRevision, headerOf, type Revision } from "./revision.js";
import { trimJournal } from "./trimming.js";

/** Replaying less than this is as quick as reading a snapshot. */
const SMALLEST_TAIL_BYTES = 32 * 1024;
/** A snapshot only saves time, so a run too large for one goes without. */
const LARGEST_SNAPSHOT_BYTES = 15 * 1024 * 1024;

/** Roughly the size of a snapshot. */
function snapshotBytes(entity: Entity): number {
  if (entity.kind === "ledger")
    return 2000 + 150 * (10 * entity.entries.size + 3 * entity.accounts.size + entity.pages.size);
  const { state, progress, inbox, attempts, undo, usage } = entity;
  const { work, wait, handlers } = progress;
  const records =
    (work ? 2 * work.leases.size + work.retries.size + work.results.size : 0) +
    (wait?.ids.length ?? 0) +
    usage.startedRuns +
    inbox.callIds.size +
    3 * attempts.past.size +
    undo.stack.size +
    2 * entity.output.artifacts.size;
  const text =
    state.bytes +
    undo.bytes +
    (handlers?.bytes ?? 0) +
    (work ? work.entryBytes + work.lateBytes + (work.held?.output.length ?? 0) : 0);
  return 2000 + 150 * records + 2 * text + inbox.signals.reduce((sum, { bytes }) => sum + bytes + 100, 0);
}

/** Only once the journal's tail outweighs a snapshot, so that snapshots at most double what a run writes. */
export function wantsSnapshot(revision: AnyRevision): boolean {
  const { journalBytes, snapshot } = revision;
  const tailBytes = journalBytes - snapshot.journalBytes;
  return (
    tailBytes > SMALLEST_TAIL_BYTES && tailBytes > Math.max(snapshot.bytes, snapshotBytes(entityOf(revision)))
  );
}

/** Says whether it fitted. */
async function writeSnapshot({ store }: Context, revision: AnyRevision): Promise<boolean> {
  const { position, journalBytes, snapshot } = revision;
  const entity = entityOf(revision);
  const text = toSnapshot(entity);
  const fits = Buffer.byteLength(text) <= LARGEST_SNAPSHOT_BYTES;
  const { namespace } = entity.origin;
  if (fits)
    await store.writeSnapshot({ runId: entity.id, position, namespace, text, eventTypes: EVENT_TYPES.size });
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
export async function keepNeeded({ io }: Context, { run, snapshot }: Revision): Promise<void> {
  const { needs, steps } = run.plan;
  const joins = run.family.groups.size > 0 && steps.some(({ start }) => start?.keys);
  if (isFinal(run) || (needs.runs.length === 0 && !joins)) return;
  const ids = [...needs.runs.map(({ id }) => id), ...(joins ? run.family.groups.valuesArray().flat() : [])];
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

/** Brings the header, and the snapshot if that pays, up to this revision. */
export async function writeHeader(
  context: Context,
  revision: AnyRevision,
  offers: readonly Offer[],
  dueMs: number | undefined,
): Promise<void> {
  if (revision.run) await keepNeeded(context, revision);
  const wroteSnapshot = wantsSnapshot(revision) && (await writeSnapshot(context, revision));
  await context.io.writeHeader.add(headerOf(revision, offers, dueMs));
  // Only the header tells a load that there is a snapshot.
  if (wroteSnapshot && revision.ledger) await trimJournal(context, revision);
}
