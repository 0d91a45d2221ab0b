import type { Limits } from "./limits.js";
import type { Failure, Origin, Sighting } from "./run.js";

// These types, as JSON, are the stored format of the journal. Add to them; never rename or reuse.

/** What WatchRun shows. Each takes the next sequence. */
export type PublicEvent =
  | { type: "runDispatched"; origin: Origin; definitionHash: string; input: string; limits: Limits }
  | { type: "runCompleted" }
  | { type: "runFailed"; failure: Failure }
  | { type: "runCancelled"; reason: string }
  | { type: "runRetried"; keepsFailures?: true }
  | { type: "budgetChanged"; limits: Limits }
  | { type: "stepStarted"; index: number }
  | { type: "stepCompleted"; merged?: string; signals?: readonly number[] }
  | { type: "taskLeased"; item: number; attempt: number; worker: string; cost: number; untilMs: number }
  | { type: "taskCompleted"; item: number; attempt: number; output: string; cost: number; flaw?: Failure }
  | {
      type: "taskFailed";
      item: number;
      attempt: number;
      message: string;
      cost: number;
      stack?: string;
      retryAtMs?: number;
      lost?: true;
    }
  | { type: "taskReleased"; item: number; cost: number; retryAtMs: number }
  | { type: "workflowsStarted"; ids: readonly string[]; group: string }
  | { type: "dependenciesChanged"; sightings: readonly Sighting[] }
  | { type: "signalReceived"; name: string; data: string; id: string };

/** The engine's own records, which take no sequence. */
export type Note =
  | { type: "workOpened"; note: true; total: number }
  | { type: "leaseExtended"; note: true; item: number; untilMs: number }
  | { type: "leaseDeferred"; note: true; cost: number }
  | { type: "outputKept"; note: true; discarded?: true }
  | { type: "outputDropped"; note: true }
  | { type: "childrenCreated"; note: true }
  | { type: "waitOpened"; note: true; ids: readonly string[] }
  | { type: "waitRegistered"; note: true }
  | { type: "delayOpened"; note: true; wakeAtMs: number };

export type Event = PublicEvent | Note;

export type EventOf<Type extends Event["type"]> = Extract<Event, { type: Type }>;

export function isPublic(event: Event): event is PublicEvent {
  return !("note" in event);
}
