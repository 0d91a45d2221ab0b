import type { RunEvent, Step } from "@weir/sdk/proto";
import { msOf } from "../format.js";
import { membersOf } from "../json-text.js";
import { beginHandlerStep, endHandlerStep, type HandlerStep } from "./handler-steps.js";
import { nameOf } from "./step-facts.js";

export type Outcome =
  "open" | "succeeded" | "failed" | "skipped" | "timed out" | "released" | "suspended" | "stopped";

export interface Period {
  startMs: number;
  /** Unset while it is open. */
  endMs?: number;
  /** Only its end is known, so it has no length to show. */
  lacksStart?: boolean;
  outcome: Outcome;
}

export interface Attempt extends Period {
  itemIndex: number;
  number?: number;
  workerId?: string;
  costUnits?: bigint;
  error?: string;
  stack?: string;
  outputJson?: string;
}

export interface Change {
  key: string;
  /** Unset if the key was removed. */
  json?: string;
  /** Unset if the key is new, or was written before these events. */
  previousJson?: string;
}

/** One stay at a step, as far as a page of events shows it. */
export interface Visit extends Period {
  sequence: bigint;
  title: string;
  attempts: Attempt[];
  /** The steps inside its handlers. A wait outlasts the attempt that began it. */
  handlerSteps: HandlerStep[];
  changes: Change[];
  /** The events that are neither an attempt, a step inside a handler, nor the visit's start or end. */
  notes: RunEvent[];
}

export function visitsOf(events: readonly RunEvent[], steps: readonly Step[]): Visit[] {
  const visits: Visit[] = [];
  const state = new Map<string, string>();
  const forEachSteps = new Set(
    steps.flatMap((step, at) => (step.kind.case === "forEach" ? nameOf(step, at) : [])),
  );

  function merge(visit: Visit, objects: string[], ignoredKey?: string): void {
    for (const [key, json] of new Map(objects.flatMap((object) => membersOf(object) ?? []))) {
      if (key === ignoredKey || state.get(key) === json) continue;
      visit.changes.push({ key, json, previousJson: state.get(key) });
      state.set(key, json);
    }
  }

  for (const event of events) {
    const { kind, step, sequence } = event;
    const nowMs = msOf(event.time);
    let visit = visits.at(-1);
    if (
      !visit ||
      kind.case === "stepStarted" ||
      kind.case === "undoStarted" ||
      beginsBySkipping(event, visit)
    ) {
      const title = titleOf(
        isAside(event) ? (events.find((other) => !isAside(other)) ?? event) : event,
        steps,
      );
      visit = {
        sequence,
        title,
        startMs: nowMs,
        outcome: "open",
        attempts: [],
        handlerSteps: [],
        changes: [],
        notes: [],
      };
      visits.push(visit);
    }
    if (isAside(event)) {
      visit.notes.push(event);
      continue;
    }
    switch (kind.case) {
      case "runDispatched":
        merge(visit, [kind.value.inputJson]);
        close(visit, "succeeded", nowMs);
        if (event.actor) visit.notes.push(event);
        break;
      case "stepCompleted": {
        const outputs = visit.attempts
          .toSorted((a, b) => a.itemIndex - b.itemIndex)
          .map((a) => a.outputJson ?? "");
        if (kind.value.mergedJson || forEachSteps.has(step)) merge(visit, [kind.value.mergedJson]);
        else merge(visit, outputs, "_next_step");
        close(visit, "succeeded", nowMs);
        break;
      }
      case "stepSkipped":
        close(visit, "skipped", nowMs);
        break;
      case "stepTimedOut":
        for (const key of kind.value.removedKeys) {
          visit.changes.push({ key, previousJson: state.get(key) });
          state.delete(key);
        }
        close(visit, "timed out", nowMs);
        break;
      case "undoEnded":
        close(visit, kind.value.succeeded ? "succeeded" : "failed", nowMs);
        break;
      case "taskLeased": {
        const { itemIndex, attempt: number, workerId } = kind.value;
        visit.attempts.push({ itemIndex, number, workerId, startMs: nowMs, outcome: "open" });
        break;
      }
      case "taskCompleted":
        endAttempt(visit, kind.value, nowMs, { outcome: "succeeded", outputJson: kind.value.outputJson });
        break;
      case "taskFailed":
        endAttempt(visit, kind.value, nowMs, {
          outcome: "failed",
          error: kind.value.message,
          stack: kind.value.stack,
        });
        break;
      case "taskReleased":
        endAttempt(visit, kind.value, nowMs, { outcome: kind.value.suspended ? "suspended" : "released" });
        break;
      case "handlerStepStarted":
        beginHandlerStep(visit.handlerSteps, kind.value, nowMs);
        break;
      case "handlerStepEnded":
        endHandlerStep(visit.handlerSteps, kind.value, nowMs);
        break;
      case "runFailed":
      case "runCancelled":
      case "compensationStarted":
        if (visit.outcome === "open")
          close(visit, "failure" in kind.value && kind.value.failure ? "failed" : "stopped", nowMs);
        visit.notes.push(event);
        break;
      case "runRetried":
        if (visit.outcome === "failed" || visit.outcome === "timed out")
          Object.assign(visit, { outcome: "open", endMs: undefined });
        visit.notes.push(event);
        break;
      case "stepStarted":
      case "undoStarted":
      case "runCompleted":
      case undefined:
        break;
      default:
        visit.notes.push(event);
    }
  }
  return visits;
}

export const isLate = ({ kind }: RunEvent): boolean =>
  !!kind.value && "late" in kind.value && kind.value.late;

/** It may be about an attempt of any earlier visit, so it must not be taken for news of one that is open. */
const isAside = (event: RunEvent): boolean => isLate(event) || event.kind.case === "costReported";

const beginsBySkipping = ({ kind }: RunEvent, last: Visit): boolean =>
  kind.case === "stepSkipped" && last.outcome !== "open";

function titleOf({ kind, step }: RunEvent, steps: readonly Step[]): string {
  if (kind.case === "runDispatched") return "(input)";
  if (kind.case !== "undoStarted") return step;
  const undone = steps[kind.value.stepIndex];
  return `undo ${undone ? nameOf(undone, kind.value.stepIndex) : step}`;
}

function close(visit: Visit, outcome: Outcome, endMs: number): void {
  Object.assign(visit, { outcome, endMs });
  for (const part of [...visit.attempts, ...visit.handlerSteps]) {
    if (part.outcome === "open") Object.assign(part, { outcome: "stopped", endMs });
  }
}

function endAttempt(
  { attempts }: Visit,
  { itemIndex, costUnits, attempt: number }: { itemIndex: number; costUnits: bigint; attempt?: number },
  endMs: number,
  result: Partial<Attempt> & { outcome: Outcome },
): void {
  const open = attempts.findLast((attempt) => attempt.itemIndex === itemIndex && attempt.outcome === "open");
  if (open) Object.assign(open, { endMs, costUnits }, result);
  // Its lease is on an earlier page.
  else attempts.push({ itemIndex, number, costUnits, startMs: endMs, endMs, ...result });
}
