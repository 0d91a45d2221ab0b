import { WaitView } from "../model/plan.js";
import { waitAt } from "../model/progress/dependencies.js";
import { HandlerWait, WAIT_KINDS, shownWaitOf } from "../model/progress/handlers.js";
import { ALL } from "../model/quorum.js";
import { type Run, stepOf } from "../model/run.js";
import { visitIdOf } from "../steps/gate.js";
import { runsView } from "../steps/wait-for-runs.js";

function viewOf(run: Run, { order, sequence, untilMs, childId }: HandlerWait): WaitView {
  const { type } = WAIT_KINDS[order.kind];
  const runs = waitAt(run, sequence);
  const awaiting = (member: string): WaitView => ({
    type,
    ...ALL,
    members: { all: [member], matched: 0, failed: 0, standing: () => "remaining" },
  });
  if (runs?.plan) return runsView(runs, runs.plan);
  if (order.kind === "sleep") return { type, wakeAtMs: untilMs };
  if (order.kind === "signal") return awaiting(order.name);
  if (order.kind !== "ask") return childId ? awaiting(childId) : { type };
  return {
    type,
    name: order.name,
    gateKind: order.gateKind,
    prompt: order.prompt,
    visitId: visitIdOf(run, sequence),
  };
}

/** What a live run waits for, whether its step does or one of its handlers. */
export function waitViewOf(run: Run): WaitView | undefined {
  const wait = shownWaitOf(run);
  if (!wait) return stepOf(run).view?.(run);
  return { ...viewOf(run, wait), timeoutAtMs: wait.order.kind === "sleep" ? undefined : wait.untilMs };
}
