import type { GateAnswer } from "@weir/sdk/proto";
import type { PastAttempt } from "./attempts.js";
import type { Result } from "./commands/report.js";
import type { Limits } from "./limits.js";
import type { Claim } from "./permits/claims.js";
import type { Caps, Statement } from "./permits/permits.js";
import type { Ending, Failure, Loop, Origin, Sighting } from "./run.js";
import type { Suspicion } from "./suspects.js";

// These types, as JSON, are the stored format of the journal. Add to them; never rename or reuse.

/** Names an attempt that the run no longer waits for, by the sequence of its lease. */
export interface Late {
  lease: number;
  stepIndex: number;
  item: number;
  attempt: number;
  cost: number;
}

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
  | { type: "stepTimedOut"; removed?: string[]; fails?: true }
  | {
      type: "taskLeased";
      suspect?: true;
      peers?: number;
      unconfirmed?: true;
      item: number;
      attempt: number;
      worker: string;
      /** What a success is charged unless it reports a cost. */
      cost: number;
      /** What the worker declared, if it did. */
      declared?: number;
      /** Set where the handler has been seen to cost more. */
      reserved?: number;
      untilMs: number;
    }
  // In this event and the next five, `cost` is all that the attempt has been charged, earlier events included.
  | { type: "costReported"; item: number; attempt: number; cost: number }
  | { type: "taskCompleted"; item: number; attempt: number; output: string; cost: number; flaw?: Failure }
  | {
      type: "taskFailed";
      item: number;
      attempt: number;
      message: string;
      cost: number;
      stack?: string;
      retryAtMs?: number;
      /** No result came. */
      lost?: true;
      timedOut?: true;
      /** The handler was stopped part-way. */
      interrupted?: true;
      /** Its error does not say that the work had no effect. */
      doubtful?: true;
      /** It was lost with its worker, and is tried again as a suspect. */
      suspicion?: Suspicion;
    }
  | {
      type: "taskReleased";
      item: number;
      cost: number;
      retryAtMs: number;
      interrupted?: true;
      /** Set if the handler is still running: how long heartbeats may keep its lease. */
      graceMs?: number;
      /** Its lease ran out before it had begun. */
      lost?: true;
    }
  | (Late & { type: "lateCost"; applied?: PastAttempt })
  | (Late & {
      type: "lateResult";
      result: Result;
      interrupted?: true;
      /** The output is kept for the task's compensation. */
      undoable?: true;
      /** The output is kept for a retry of the run. */
      kept?: true;
    })
  | { type: "workflowsStarted"; ids: readonly string[]; group: string; joined?: number }
  | { type: "dependenciesChanged"; sightings: readonly Sighting[] }
  | { type: "signalReceived"; name: string; data: string; id: string }
  | { type: "gateAnswered"; answer: GateAnswer; data: string; id: string }
  | { type: "compensationStarted"; ending: Ending; undoesHeld?: true; retriesFailed?: true; id?: string }
  | { type: "undoStarted"; index: number }
  | { type: "undoEnded"; succeeded: boolean }
);

/** The engine's own records, which take no sequence. */
export type Note =
  | { type: "workOpened"; note: true; total: number; unordered?: true }
  | { type: "leaseExtended"; note: true; item: number; untilMs: number }
  | { type: "leaseDeferred"; note: true; cost: number; item?: number }
  | { type: "leasesRevoked"; note: true; graceMs: number }
  /** Heartbeats keep a revoked lease until then. Without a time, it has run out. */
  | { type: "revocationChecked"; note: true; lease: number; untilMs?: number }
  | { type: "lateOutputTaken"; note: true }
  | { type: "startConfirmed"; note: true; item: number }
  | { type: "unfinishedNoted"; note: true }
  | { type: "undoDelayed"; note: true; untilMs: number }
  | { type: "childNoted"; note: true; start: number }
  | { type: "childSettled"; note: true; key: string; state?: string }
  | { type: "outputKept"; note: true; discarded?: true }
  | { type: "outputDropped"; note: true; undoable?: true }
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
      undoKey?: string;
    }
  | { type: "cancelsSent"; note: true }
  | { type: "claimChanged"; note: true; ledger: string; claim?: Claim }
  | { type: "capsChecked"; note: true; caps: Caps; confirmed?: true }
  | { type: "statementFiled"; note: true; statement: Statement; breach?: Failure }
  | {
      type: "wantAnswered";
      note: true;
      member: string;
      granted?: number;
      refusal?: Failure;
      rateFromMs?: number;
    }
  | { type: "answerHeard"; note: true; member: string; leaves: boolean; idles?: true }
  | { type: "idleForgotten"; note: true; count: number }
  | { type: "linePaged"; note: true; page: number; members: readonly string[] }
  | { type: "pageRecalled"; note: true; key: string }
  | { type: "waitOpened"; note: true; ids: readonly string[] }
  | { type: "waitRegistered"; note: true; checkedSetbacks?: number }
  | { type: "delayOpened"; note: true; wakeAtMs: number };

export type Event = PublicEvent | Note;

export type EventOf<Type extends Event["type"]> = Extract<Event, { type: Type }>;

export function isPublic(event: Event): event is PublicEvent {
  return !("note" in event);
}
