import { RunStatus } from "@weir/sdk/proto";
import { type Entity, entityOf, listedStatusOf, owedBy } from "../../engine/entity.js";
import type { Run } from "../../engine/model/run.js";
import type { Effect, Offer, Owed } from "../../engine/owed.js";
import type { AnyRevision } from "../commit/revision.js";
import { type Context, logFailure } from "../support/context.js";
import { TIMING } from "../support/timing.js";

/** The ways to carry out what a run or a ledger owes. Each is safe to do twice, on any replica. */
export interface Effects {
  carryOut(effect: Effect | "announce" | "tick", entity: Entity): Promise<void>;
  offer(run: Run, offers: readonly Offer[]): void;
}

const NOTHING_OWED: Owed = { offers: [], wakeAtMs: undefined, effects: [], newsSequence: 0 };

type Doing = Parameters<Effects["carryOut"]>[0];

/** A run or a ledger that this replica looks after. Live work and recovery are the same thing: doing what it owes. */
export class Tracked {
  owed: Owed;
  /** When the header last had a near due time written, or a claim gave it one. */
  headerMs: number;
  headerWrites = 0;
  /** The status that lists show, if known. */
  listedStatus = RunStatus.UNSPECIFIED;
  /** The positions of the commits whose reminders can be cleared once the header has passed them. */
  reminders: number[] = [];
  /** Set while the header is being written. */
  writing: Promise<void> | undefined;
  /** The header need not be thought of before this time, unless something changes. */
  reviewAtMs = 0;
  /** A write that has failed is not tried again before this time. */
  notBeforeMs = 0;
  /** Its tasks are listed in the store as of this revision, and so are not offered here. */
  listedAt: AnyRevision | undefined;
  /** The position of the latest commit that another replica is known to have made. */
  overtakenAt = 0;
  private announced = 0;
  private running: Set<Doing> | undefined;
  private cancelTimer: (() => void) | undefined;
  private released = false;

  constructor(
    private readonly context: Context,
    private readonly effects: Effects,
    public revision: AnyRevision,
  ) {
    this.headerMs = context.clock.nowMs();
    this.owed = NOTHING_OWED;
    if (revision.position === 0) this.listedStatus = listedStatusOf(this.entity);
  }

  get entity(): Entity {
    return entityOf(this.revision);
  }

  /** Whether it needs this replica's attention now or within moments. */
  isBusy(nowMs: number): boolean {
    const { effects, newsSequence, wakeAtMs = Infinity } = this.owed;
    // A look that is under way may yet store edges, which must not outlast their wait.
    if (this.running?.has("look")) return true;
    return effects.length > 0 || newsSequence > this.announced || wakeAtMs <= nowMs + TIMING.horizonMs;
  }

  carryOut(): void {
    if (this.released || this.context.closed) return;
    const nowMs = this.context.clock.nowMs();
    const offered = this.owed.offers.length;
    const { effects, offers, newsSequence, wakeAtMs = Infinity } = (this.owed = owedBy(this.entity, nowMs));
    this.reviewAtMs = 0;
    // A retry that has just fallen due is in no listing.
    if (offers.length > offered) this.listedAt = undefined;
    for (const effect of effects) this.begin(effect);
    if (newsSequence > this.announced) this.begin("announce");
    this.cancelTimer?.();
    this.cancelTimer = undefined;
    if (wakeAtMs <= nowMs) this.begin("tick");
    // Before a later time, this is called again for a write of the header.
    else if (wakeAtMs <= nowMs + TIMING.graceMs)
      this.cancelTimer = this.context.host.setTimer(wakeAtMs - nowMs, this.carryOut.bind(this));
    this.offer(this.listedAt === this.revision ? [] : offers);
  }

  release(): void {
    this.released = true;
    this.cancelTimer?.();
    this.offer([]);
  }

  offer(offers: readonly Offer[]): void {
    if (this.revision.run) this.effects.offer(this.revision.run, offers);
  }

  /** An effect that fails, or changes nothing, is tried again after the next write of the header. */
  private begin(effect: Doing): void {
    const running = (this.running ??= new Set());
    if (running.has(effect)) return;
    running.add(effect);
    const { entity } = this;
    const { newsSequence } = this.owed;
    this.effects.carryOut(effect, entity).then(
      () => {
        running.delete(effect);
        this.reviewAtMs = 0;
        if (effect === "announce") this.announced = newsSequence;
        if (this.entity !== entity) this.carryOut();
      },
      (error: unknown) => {
        running.delete(effect);
        logFailure(this.context, `a run's ${effect} failed`, entity.id)(error);
      },
    );
  }
}
