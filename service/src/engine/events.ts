import type { GateAnswer } from "@weir/sdk/proto";
import type { Limits } from "./limits.js";
import type { Claim } from "./permits/claims.js";
import type { Caps, Statement } from "./permits/permits.js";
import type { Ending, Failure, Loop, Origin, Sighting } from "./run.js";

// These types, as JSON, are the stored format of the journal. Add to them; never rename or reuse.

/** What WatchRun shows. Each takes the next sequence. */
export type PublicEvent = { actor?: string } & (
  | { type: "runDispatched"; origin: Origin; definitionHash: string; input: string; limits: Limits }
  | { type: "runCompleted" }
  | { type: "runFailed"; failure: Failure; stoppedAt?: number }
  | { type: "runCancelled"; reason: string; stoppedAt?: number }
  | { type: "runRetried"; keepsFailures?: true; id?: string }
  | { type: "runPaused" }
  | { type: "runResumed" }
  | { type: "budgetChanged"; limits: Limits }
  | { type: "stepStarted"; index: number }
  | { type: "stepCompleted"; merged?: string; signals?: readonly number[]; loop?: Loop; undoable?: true }
  | { type: "stepSkipped" }
  | { type: "stepTimedOut" }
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
  | { type: "workflowsStarted"; ids: readonly string[]; group: string; joined?: number }
  | { type: "dependenciesChanged"; sightings: readonly Sighting[] }
  | { type: "signalReceived"; name: string; data: string; id: string }
  | { type: "gateAnswered"; answer: GateAnswer; data: string; id: string }
  | { type: "compensationStarted"; ending: Ending; undoesHeld?: true }
  | { type: "undoStarted"; index: number }
  | { type: "undoEnded"; succeeded: boolean }
);

/** The engine's own records, which take no sequence. */
export type Note =
  | { type: "workOpened"; note: true; total: number; unordered?: true }
  | { type: "leaseExtended"; note: true; item: number; untilMs: number }
  | { type: "leaseDeferred"; note: true; cost: number }
  | { type: "outputKept"; note: true; discarded?: true }
  | { type: "outputDropped"; note: true }
  | { type: "stepEntered"; note: true; timeoutAtMs?: number }
  | { type: "yielded"; note: true; yielded: boolean }
  | { type: "keysSought"; note: true }
  | { type: "keysFound"; note: true; found: readonly (readonly [string, string])[] }
  | { type: "childrenCreated"; note: true; replaced?: readonly (readonly [string, string])[] }
  | {
      type: "cancelsOwed";
      note: true;
      ids?: readonly string[];
      reason: string;
      cascade: boolean;
      abandons?: true;
    }
  | { type: "cancelsSent"; note: true }
  | { type: "claimChanged"; note: true; ledger: string; claim?: Claim }
  | { type: "capsChecked"; note: true; caps: Caps }
  | { type: "statementFiled"; note: true; statement: Statement }
  | {
      type: "wantAnswered";
      note: true;
      member: string;
      granted?: number;
      refusal?: Failure;
      rateFromMs?: number;
    }
  | { type: "answerHeard"; note: true; member: string; leaves: boolean }
  | { type: "waitOpened"; note: true; ids: readonly string[] }
  | { type: "waitRegistered"; note: true; checkedSetbacks?: number }
  | { type: "delayOpened"; note: true; wakeAtMs: number };

export type Event = PublicEvent | Note;

export type EventOf<Type extends Event["type"]> = Extract<Event, { type: Type }>;

export function isPublic(event: Event): event is PublicEvent {
  return !("note" in event);
}
