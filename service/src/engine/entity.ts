import { RunStatus } from "@weir/sdk/proto";
import { ledgerWakeMs } from "./ledger/granting.js";
import { type Ledger, pageToRecall } from "./ledger/ledger.js";
import { applyToLedger, LEDGER_EVENT_TYPES, type LedgerEvent } from "./ledger/ledger-events.js";
import { apply, RUN_EVENT_TYPES } from "./model/apply.js";
import type { Event } from "./model/events.js";
import { type Run, statusOf } from "./model/run.js";
import { type Effect, owed, type Owed } from "./owed.js";

// Runs and ledgers are stored, cached and recovered in the same way. This is all that the runtime must know of either for that.

export type Entity = Run | Ledger;
export type StoredEvent = Event | LedgerEvent;

/** Anything that has a run or else a ledger. */
export type Holder =
  { readonly run: Run; readonly ledger?: undefined } | { readonly ledger: Ledger; readonly run?: undefined };

/** What a ledger's first event has in place of a definition's hash, and its header in place of a workflow's name. */
export const LEDGER_DEFINITION = "ledger";

export const EVENT_TYPES: ReadonlySet<string> = new Set([...RUN_EVENT_TYPES, ...LEDGER_EVENT_TYPES]);

export function entityOf(holder: Holder): Entity {
  return holder.run ?? holder.ledger;
}

/** A ledger's journal begins as a run's does, with an event that has its origin. */
export function openingOf({ origin }: Ledger): StoredEvent {
  return { type: "runDispatched", origin, definitionHash: LEDGER_DEFINITION, input: "{}", limits: {} };
}

export function applyAll(entity: Entity, events: readonly StoredEvent[], timeMs: number): Entity {
  if (entity.kind === "run")
    return (events as readonly Event[]).reduce((run, event) => apply(run, event, timeMs), entity);
  const own = events.filter((event): event is LedgerEvent => "note" in event);
  return own.reduce((ledger, event) => applyToLedger(ledger, event, timeMs), entity);
}

export function owedBy(entity: Entity, nowMs: number): Owed {
  if (entity.kind === "run") return owed(entity, nowMs);
  const effects: Effect[] = [];
  if (entity.unheard.size > 0) effects.push("answers");
  if (pageToRecall(entity) !== undefined) effects.push("recall");
  const wakeAtMs = ledgerWakeMs(entity);
  return { offers: [], wakeAtMs: wakeAtMs < Infinity ? wakeAtMs : undefined, effects, newsSequence: 0 };
}

/** A ledger's status keeps it out of lists. */
export function listedStatusOf(entity: Entity): RunStatus {
  return entity.kind === "run" ? statusOf(entity) : RunStatus.UNSPECIFIED;
}
