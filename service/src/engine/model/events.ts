import type { FamilyEvent } from "./family.js";
import type { InboxEvent } from "./inbox.js";
import type { LateEvent } from "./late-events.js";
import type { LifeEvent } from "./life-events.js";
import { OutputEvent } from "./output.js";
import type { MembershipEvent } from "./permits.js";
import type { DependencyEvent } from "./progress/dependencies.js";
import { HandlerEvent } from "./progress/handler-events.js";
import type { StartEvent } from "./progress/start.js";
import type { TimerEvent } from "./progress/timers.js";
import type { WorkEvent } from "./progress/work-events.js";
import type { UndoEvent } from "./undo-events.js";

// These types, as JSON, are the stored format of the journal. Add to them; never rename or reuse. An event with `note` is
// the engine's own record. Any other is public: WatchRun shows it, and it takes the run's next sequence.

type AnyEvent =
  | LifeEvent
  | WorkEvent
  | HandlerEvent
  | OutputEvent
  | LateEvent
  | UndoEvent
  | StartEvent
  | DependencyEvent
  | TimerEvent
  | FamilyEvent
  | InboxEvent
  | MembershipEvent;

export type Note = Extract<AnyEvent, { note: true }>;

/** `actor` names the caller that caused it. */
export type PublicEvent = Exclude<AnyEvent, Note> & { actor?: string };

export type Event = PublicEvent | Note;

export type EventOf<Type extends Event["type"]> = Extract<Event, { type: Type }>;

export function isPublic(event: Event): event is PublicEvent {
  return !("note" in event);
}
