// Moves the steps of handlers on as far as the run now allows. It is called after every command.

import { FailureReason } from "@weir/sdk/proto";
import { exceeded } from "../model/budget.js";
import { priceOfStep, reservedCost } from "../model/cost.js";
import { Decision } from "../model/decision.js";
import { countsTreeCost, treeLedger } from "../model/ledger-names.js";
import { waitAt, waitVerdict } from "../model/progress/dependencies.js";
import { cancelling } from "../model/progress/handler-events.js";
import {
  firstWaitAt,
  handlersOf,
  PLACE,
  isFull,
  signalPlace,
  stepId,
  Want,
} from "../model/progress/handlers.js";
import { type Failure, type Run } from "../model/run.js";
import { dropHandlerRefusals, Need, refusalOfNeed, takePermits } from "../permits/memberships.js";
import { needsToStart, obstacleToStart } from "../steps/children.js";
import { quote } from "../support/errors.js";
import { childId } from "../support/ids.js";
import { storeStep } from "./ending.js";

function needsOf(run: Run, { cost, ledger, limited }: Want): Need[] {
  const needs: Need[] = [];
  if (cost > 0 && countsTreeCost(run) && !run.undo.ending)
    needs.push({
      ledger: treeLedger(run),
      each: { tasks: 0, cost, runs: 0 },
      price: priceOfStep(cost),
      forHandler: true,
    });
  if (ledger && limited) needs.push({ ledger, each: { tasks: 1, cost, runs: 0 }, forHandler: true });
  return needs;
}

function refusalOf(run: Run, needs: readonly Need[]): Failure | undefined {
  return needs.map((need) => refusalOfNeed(run, need)).find(Boolean);
}

/** How many steps of this cost fit beside what is reserved, or why none ever will. */
function roomFor(run: Run, cost: number): number | Failure {
  if (cost === 0 || run.undo.ending) return Infinity;
  const { budget, usage } = run;
  const left = (budget.maxCostUnits ?? Infinity) - usage.costUnits - reservedCost(run);
  return exceeded(budget, "maxCostUnits", usage.costUnits + cost) ?? Math.floor(left / cost);
}

/** Steps that need the same ask for their permits together. */
function serveAlike(decision: Decision, wants: readonly [Want, ...Want[]]): void {
  const needs = needsOf(decision.run, wants[0]);
  const room = refusalOf(decision.run, needs) ?? roomFor(decision.run, wants[0].cost);
  if (typeof room !== "number") {
    for (const want of wants)
      if (isServed(decision)) storeStep(decision, want, { failure: room }, { lease: want.lease });
    return;
  }
  const count = room > 0 ? takePermits(decision, needs, Math.min(room, wants.length)) : 0;
  for (const want of wants.slice(0, count)) decision.emit({ type: "handlerStepStarted", ...want });
}

function serveWants(decision: Decision): void {
  const alike = new Map<string, [Want, ...Want[]]>();
  for (const want of handlersOf(decision.run).wants.values()) {
    const kind = `${String(want.cost)}${want.ledger ?? ""}`;
    if (!alike.get(kind)?.push(want)) alike.set(kind, [want]);
  }
  for (const wants of alike.values()) if (isServed(decision)) serveAlike(decision, wants);
}

function startChildren(decision: Decision): void {
  for (let wait; isServed(decision) && (wait = firstWaitAt(handlersOf(decision.run), PLACE.childToStart));) {
    if (wait.order.kind !== "child") return;
    const { run } = decision;
    const { item, key } = wait;
    const { traits, input } = wait.order.child;
    const needs = needsToStart(run, traits, 1).map((need): Need => ({ ...need, forHandler: true }));
    const failure =
      obstacleToStart(run, traits, new Map([[0, Buffer.byteLength(input)]])) ?? refusalOf(run, needs);
    if (failure) storeStep(decision, wait, { failure });
    else if (takePermits(decision, needs, 1) === 0) return;
    else decision.emit({ type: "handlerChildStarted", item, key, runId: childId(run.id, wait.sequence, 0) });
  }
}

function takeSignals(decision: Decision): void {
  for (const { name, data, sequence } of decision.run.inbox.signals) {
    const wait = firstWaitAt(handlersOf(decision.run), signalPlace(name));
    if (wait) storeStep(decision, wait, { output: data }, { signal: sequence });
  }
}

function endDueWaits(decision: Decision): void {
  for (
    let wait;
    (wait = firstWaitAt(handlersOf(decision.run), PLACE.time)) && (wait.untilMs ?? 0) <= decision.nowMs;
  ) {
    const runs = waitAt(decision.run, wait.sequence);
    // A wait that is already decided is left to finish.
    if (runs && waitVerdict(decision.run, runs) === "met") return;
    decision.emitAll(cancelling(decision.run, [stepId(wait.item, wait.key)]));
    const name = "name" in wait.order ? wait.order.name : wait.key;
    const failure = { reason: FailureReason.TIMED_OUT, message: `the wait for ${quote(name)} timed out` };
    storeStep(decision, wait, wait.order.kind === "sleep" ? { output: "" } : { failure });
  }
}

/** Storing a step can fail the run. */
function isServed({ run }: Decision): boolean {
  return !run.end && run.progress.handlers !== undefined;
}

export function serveHandlers(decision: Decision): void {
  const { handlers } = decision.run.progress;
  if (!handlers || decision.run.paused) return;
  if (handlers.waits.size > 0) for (const serve of [takeSignals, endDueWaits, startChildren]) serve(decision);
  if (handlers.wants.size > 0) serveWants(decision);
  if (decision.run.memberships.size > 0) dropHandlerRefusals(decision);
}

/** Notes when every task that could run is suspended, and waits without bound for nothing but runs. */
export function noteIfBlocked(decision: Decision): void {
  const { run } = decision;
  const { work, handlers } = run.progress;
  if (!work || !handlers || (handlers.runWaits.size === 0 && !handlers.blocked)) return;
  const mayLease = (work.fresh < work.total || work.retries.size > 0) && !isFull(run);
  const onlyRuns =
    handlers.runWaits.size > 0 &&
    handlers.places.size === handlers.runWaits.size &&
    handlers.waits.size === handlers.runWaits.size;
  const blocked = onlyRuns && work.leases.size === 0 && !mayLease;
  if (blocked !== handlers.blocked) decision.emit({ type: "handlersBlocked", note: true, blocked });
}
