import type { RunWorkflow } from "@weir/sdk/proto";
import { isObject, objectOf } from "../json/text.js";
import type { Decision } from "../model/decision.js";
import type { Behaviour, StepContext } from "../model/plan.js";
import { ALL } from "../model/quorum.js";
import { type Run, stepOf } from "../model/run.js";
import { keyOf } from "../model/undo.js";
import { childId } from "../support/ids.js";
import { compileTarget, mayStart } from "./children.js";
import { lacking } from "./state-keys.js";
import { runWait } from "./wait-for-runs.js";

/** A start of one run, and then a wait for it. */
export function runWorkflow(message: RunWorkflow, context: StepContext): Behaviour {
  const { inputKey, resultKey } = message;
  const target = compileTarget(message, context);
  const inputOf = ({ state }: Run): string => (inputKey ? (state.get(inputKey) ?? "") : state.json);
  const wait = runWait(({ progress: { start } }) => start?.ids ?? [], {
    quorum: ALL,
    resultKey,
    keyedById: false,
  });

  function begin(decision: Decision): void {
    const { run } = decision;
    const input = inputOf(run);
    if (!isObject(input)) decision.fail(lacking(run.state, inputKey, "an object"));
    else if (mayStart(decision, target, new Map([[0, Buffer.byteLength(input)]]))) {
      // Not the visit: a retry of the step starts another run.
      decision.emit({ type: "workflowsStarted", ids: [childId(run.id, run.sequence, 0)], group: "" });
    }
  }

  return {
    ...wait,
    start: { target, inputs: (parent) => () => inputOf(parent) },
    mergedFor: (_start, state) => (resultKey && state ? objectOf([[resultKey, state]]) : (state ?? "{}")),
    advance(decision): void {
      const { start } = decision.run.progress;
      if (decision.outOfTransitions() || start?.created === false) return;
      if (start && !start.abandoned) wait.advance(decision);
      else begin(decision);
    },
    abandon(decision): void {
      const { run } = decision;
      const { start, wait: open } = run.progress;
      if (!start || start.abandoned) return;
      // A completed child is kept, so that a retry after a broken limit need not run it again.
      const abandons = open?.completed !== 1 || undefined;
      // The child may complete before its cancellation reaches it, and the step must then be undone.
      const undoKey = stepOf(run).undo && keyOf({ visit: run.visit, piece: start.sequence });
      if (undoKey) decision.emit({ type: "childNoted", note: true, start: start.sequence });
      else if (!abandons) return;
      const reason = "its parent left the step that ran it";
      decision.emit({
        type: "cancelsOwed",
        note: true,
        ids: start.ids,
        reason,
        cascade: false,
        abandons,
        undoKey,
      });
    },
  };
}
