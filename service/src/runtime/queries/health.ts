import { FORMAT_VERSION } from "../../store/format.js";
import { StoreError, StoreRefusal } from "../../store/store.js";
import type { Context } from "../support/context.js";
import { TIMING } from "../support/timing.js";

export const PROBE_EVERY_MS = 1000;
export const WRITES_REFUSED = "MongoDB refuses writes";
const LOG_EVERY_MS = 30_000;

/** Whether this replica can do its work: the database answers, takes writes, and is in the format that it knows. */
export class Health {
  /** The latest refusal, until writes work again. */
  refusal: StoreRefusal | undefined;
  /** The format that a newer release has upgraded the database to. There is no way back from that. */
  newerFormat: number | undefined;
  private refusedAtMs = -Infinity;
  /** When the first began of the probes that have failed in a row. */
  private failingSinceMs: number | undefined;
  private logged: { readonly refused: boolean; readonly atMs: number } | undefined;

  constructor(private readonly context: Context) {
    context.store.onRefusedWrite((refusal) => {
      this.refusal = refusal;
      this.refusedAtMs = context.host.monotonicMs();
      this.failed(refusal);
    });
  }

  get ready(): boolean {
    const { clock } = this.context;
    return clock.connected && clock.writable && this.newerFormat === undefined;
  }

  /**
   * Writes a heartbeat of the replica's own. So a replica without traffic learns when writes stop and when they work
   * again, and does not expire a lease whose heartbeats were refused on another replica.
   */
  async probe(): Promise<void> {
    const { clock, host, io, log, replicaId } = this.context;
    const beganMs = host.monotonicMs();
    try {
      await io.writeHeartbeat.add({ namespace: "", token: replicaId, untilMs: clock.nowMs() });
    } catch (error) {
      // A refusal has been dealt with. Any other failure counts once it has outlasted a failover's first moments.
      if (!(error instanceof StoreError) || error instanceof StoreRefusal) throw error;
      if (host.monotonicMs() - (this.failingSinceMs ??= beganMs) >= TIMING.outageMs) this.failed(error);
      return;
    }
    this.failingSinceMs = undefined;
    // The database may refuse only some writes, so the probe counts only if none has been refused for a while.
    if (clock.writable || this.refusedAtMs > beganMs - TIMING.outageMs) return;
    this.refusal = this.logged = undefined;
    clock.noteWritable(true);
    log.info({}, "MongoDB takes writes again");
  }

  /** Returns whether the format is still this release's. */
  async checkFormat(): Promise<boolean> {
    const version = await this.context.store.readFormat();
    if (version === undefined || version <= FORMAT_VERSION) return true;
    this.newerFormat = version;
    this.context.log.error(
      { format: version },
      "a newer release has upgraded the database; upgrade this replica",
    );
    return false;
  }

  private failed(error: StoreError): void {
    const { clock, host, log } = this.context;
    clock.noteWritable(false);
    const refused = error instanceof StoreRefusal;
    if (this.logged?.refused === refused && host.monotonicMs() - this.logged.atMs < LOG_EVERY_MS) return;
    this.logged = { refused, atMs: host.monotonicMs() };
    if (refused) log.error({ reason: error.message }, WRITES_REFUSED);
    else log.warn({ reason: error.message }, "writes to MongoDB fail");
  }
}
