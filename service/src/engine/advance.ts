import { FailureReason } from "@weir/sdk/proto";
import { noteIfBlocked, serveHandlers } from "./handlers/serve.js";
import { undoableInFlight } from "./model/attempts.js";
import { aboveCeiling } from "./model/budget.js";
import { costIfOverspent } from "./model/cost.js";
import type { Decision } from "./model/decision.js";
import { type Ending, stepOf } from "./model/run.js";
import { undoableFromMs } from "./model/undo.js";
import { heedRefusals, restateMemberships } from "./permits/memberships.js";
import { CEILINGS } from "./support/ceilings.js";

/** In the units of a condition's cost. A loop that needs no worker gives other runs a turn after this much. */
const EFFORT_PER_DECISION = 4_000_000;
const EFFORT_PER_EVENT = 2000;

/** Takes the run as far as it can go without news from outside. */
export function advance(decision: Decision): void {
  if (!decision.ended) goForward(decision);
  if (decision.run.undo.ending) goBack(decision, decision.run.undo.ending);
  restateMemberships(decision);
}

function goForward(decision: Decision): void {
  if (overBudget(decision)) return;
  serveHandlers(decision);
  // While paused, a step takes the results of its tasks in flight, but none begins.
  for (
    let visit = 0;
    visit !== decision.run.visit && !decision.ended && !(decision.run.paused && !decision.run.progress.work);
  ) {
    const tired =
      decision.effort + EFFORT_PER_EVENT * decision.events.length > EFFORT_PER_DECISION && visit !== 0;
    if (tired !== decision.run.yielded) decision.emit({ type: "yielded", note: true, yielded: tired });
    if (tired) return;
    if (decision.run.undo.bytes > CEILINGS.undoBytes) {
      decision.fail(
        aboveCeiling("the bytes kept for compensation", CEILINGS.undoBytes, decision.run.undo.bytes),
      );
      return;
    }
    visit = decision.run.visit;
    advanceStep(decision);
  }
  if (decision.run.memberships.size > 0 && !decision.ended) heedRefusals(decision);
  if (!decision.ended) noteIfBlocked(decision);
}

function advanceStep(decision: Decision): void {
  stepOf(decision.run).advance(decision);
  while (!decision.ended && decision.run.progress.work?.late.size && !decision.run.progress.work.held) {
    decision.emit({ type: "lateOutputTaken", note: true });
    stepOf(decision.run).advance(decision);
  }
}

function goBack(decision: Decision, ending: Ending): void {
  serveHandlers(decision);
  // The runs of a start are created from the step that the run is at.
  if (decision.run.progress.start?.created === false) return;
  // A compensation that ran before the work that it undoes would find nothing to undo.
  if (undoableInFlight(decision.run) > 0 || decision.run.family.cancels.some(({ undoKey }) => undoKey))
    return;
  for (;;) {
    if (decision.run.undo.current) stepOf(decision.run).advance(decision);
    const { current, stack } = decision.run.undo;
    if (current) return;
    const latest = stack.get(stack.maxKey() ?? "");
    if (!latest) break;
    const untilMs = undoableFromMs(decision.run, latest);
    if (untilMs > decision.nowMs) {
      if (decision.run.progress.wakeAtMs !== untilMs)
        decision.emit({ type: "undoDelayed", note: true, untilMs });
      return;
    }
    decision.emit({ type: "undoStarted", index: latest.stepIndex });
  }
  decision.end(ending);
}

/** Usage passes a limit unchecked only through a reported cost, a lowered budget or the passing of time. */
function overBudget(decision: Decision): boolean {
  const { run } = decision;
  if (run.deadlineMs !== undefined && run.deadlineMs <= decision.nowMs) {
    const message = `the run had not ended after its timeout of ${String(run.plan.timeoutMs)} ms`;
    return decision.fail({ reason: FailureReason.TIMED_OUT, message });
  }
  return (
    decision.breaks("maxCostUnits", costIfOverspent(run)) ||
    decision.breaks("maxTreeCostUnits", run.usage.costUnits) ||
    decision.breaks("maxTreeRuns", 1 + run.usage.startedRuns) ||
    decision.breaks("maxTransitions", run.usage.transitions) ||
    decision.breaks("maxStateBytes", run.state.bytes) ||
    decision.breaks("maxArtifactBytes", run.output.artifactBytes) ||
    decision.breaks("maxStartedWorkflows", run.usage.startedRuns)
  );
}
