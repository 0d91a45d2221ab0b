import type { StoredEvent } from "../../engine/entity.js";
import { pastAttempt } from "../../engine/model/attempts.js";
import type { Run } from "../../engine/model/run.js";
import { byId } from "../commit/refs.js";
import type { Revision } from "../commit/revision.js";
import type { Runs } from "../commit/runs.js";
import { type Context, logFailure, postNotice } from "../support/context.js";
import type { Token } from "./tokens.js";

/** A lease that a stream holds. */
export interface Holding {
  readonly token: Token;
  readonly holder: { stale(holding: Holding): void };
}

interface HeldRun {
  readonly holdings: Set<Holding>;
  /** The run's past attempts as they were last looked through. They change whenever a lease is revoked or lost. */
  past?: WeakKey;
}

/** Tells streams at once of the leases that they have lost, whichever replica ended them. */
export class Holdings {
  private readonly byRun = new Map<string, HeldRun>();

  constructor(
    private readonly context: Context,
    private readonly runs: Runs,
  ) {}

  add(holding: Holding): void {
    const held = this.byRun.get(holding.token.runId);
    if (held) held.holdings.add(holding);
    else this.byRun.set(holding.token.runId, { holdings: new Set([holding]) });
  }

  delete(holding: Holding): void {
    const held = this.byRun.get(holding.token.runId);
    if (held?.holdings.delete(holding) && held.holdings.size === 0) this.byRun.delete(holding.token.runId);
  }

  committed(revision: Revision, before: Run | undefined, events: readonly StoredEvent[]): void {
    if (
      before?.progress.work &&
      revision.run.attempts.past !== before.attempts.past &&
      events.some(isRevocation)
    ) {
      const here = new Set(
        Array.from(this.byRun.get(before.id)?.holdings ?? [], ({ token }) => token.sequence),
      );
      const leases = before.progress.work.leases.valuesArray();
      if (
        leases.some(({ item, sequence }) => !here.has(sequence) && pastAttempt(revision.run, item, sequence))
      )
        postNotice(this.context, { kind: "revoked", runId: before.id });
    }
    this.changed(revision);
  }

  changed({ run }: Revision): void {
    const { past } = run.attempts;
    const held = past.size > 0 ? this.byRun.get(run.id) : undefined;
    if (!held || held.past === past) return;
    held.past = past;
    for (const holding of held.holdings)
      if (pastAttempt(run, holding.token.item, holding.token.sequence)) holding.holder.stale(holding);
  }

  /** Another replica has revoked leases of the run. Reading it brings its revision to `changed`. */
  revokedElsewhere(runId: string): void {
    if (this.byRun.has(runId))
      this.runs
        .read(byId(undefined, runId))
        .catch(logFailure(this.context, "a run could not be read", runId));
  }
}

function isRevocation({ type }: StoredEvent): boolean {
  return type === "leasesRevoked";
}
