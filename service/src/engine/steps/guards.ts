import { FailureReason, RunStatus, type Step as StepMessage } from "@weir/sdk/proto";
import { compileCondition } from "../conditions/condition.js";
import { exceeded } from "../model/budget.js";
import type { Decision } from "../model/decision.js";
import type { Behaviour, StepContext } from "../model/plan.js";
import { waitVerdict } from "../model/progress/dependencies.js";
import type { Run } from "../model/run.js";
import { keysStoredByStep } from "../model/stored-keys.js";
import { millisOf } from "../support/duration.js";
import { invalid } from "../support/errors.js";
import { compileJump } from "./jumps.js";

/** A wait that is already decided, or whose run is still being created, is left to finish. */
function mayTimeOut(run: Run): boolean {
  return (
    run.progress.start?.created !== false &&
    (!run.progress.wait || waitVerdict(run, run.progress.wait) !== "met")
  );
}

/** Adds what any kind of step may have around it: a condition and a timeout. */
export function guarded(
  behaviour: Behaviour,
  message: StepMessage,
  context: StepContext,
  path: string,
): Behaviour {
  const { when, timeout, onTimeout } = message;
  if (onTimeout && !timeout) throw invalid(`${path}.on_timeout`, "needs a timeout");
  if (!when && !timeout) return behaviour;
  if (timeout && (behaviour.status === RunStatus.RUNNING || behaviour.status === RunStatus.DELAYED)) {
    throw invalid(
      `${path}.timeout`,
      "is only for steps that wait for runs, signals or a gate; a task has a timeout of its own",
    );
  }
  const holds = when ? compileCondition(when, `${path}.when`, context) : undefined;
  const timeoutMs = timeout && millisOf(timeout);
  const timedOutNext = onTimeout ? compileJump(onTimeout, `${path}.on_timeout`, context) : undefined;

  function timeOut(decision: Decision): void {
    const { run } = decision;
    const removed = keysStoredByStep(run);
    const breach = exceeded(run.budget, "maxTransitions", run.usage.transitions + 1);
    if (timedOutNext !== undefined && !breach) {
      behaviour.abandon?.(decision);
      decision.transition({ type: "stepTimedOut", removed }, timedOutNext);
      return;
    }
    if (removed) decision.emit({ type: "stepTimedOut", removed, fails: true });
    const message = `the step timed out after ${String(timeoutMs)} ms`;
    decision.fail(timedOutNext === undefined ? { reason: FailureReason.TIMED_OUT, message } : breach);
  }

  return {
    ...behaviour,
    timesOut: timeout !== undefined,
    advance(decision): void {
      const { visit } = decision.run;
      const { entered } = decision.run.progress;
      if (!entered) {
        const enters = holds ? holds(decision) : true;
        if (enters === false) decision.transition({ type: "stepSkipped" }, context.index + 1);
        if (!enters) return;
        decision.emit({
          type: "stepEntered",
          note: true,
          timeoutAtMs: timeoutMs && decision.nowMs + timeoutMs,
        });
      }
      behaviour.advance(decision);
      const { run } = decision;
      const due = run.visit === visit && (run.progress.entered?.timeoutAtMs ?? Infinity) <= decision.nowMs;
      if (due && !decision.ended && mayTimeOut(run)) timeOut(decision);
    },
  };
}
