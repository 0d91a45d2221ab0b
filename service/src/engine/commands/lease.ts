import { retract } from "../handlers/ending.js";
import type { State } from "../json/state.js";
import type { LeaseRef } from "../model/attempts.js";
import { awaitsRoom, obstacleTo, type Price, priceOf, reservationAt, stepwisePrice } from "../model/cost.js";
import type { Decision } from "../model/decision.js";
import { countsTreeCost, sharedLedgers, treeLedger } from "../model/ledger-names.js";
import type { TaskPlan } from "../model/plan.js";
import {
  entriesOfItem,
  entriesUnder,
  handlersOf,
  recordOf,
  roomUnder,
  stepId,
} from "../model/progress/handlers.js";
import { liveLease, nextAttempt, timeoutOf } from "../model/progress/work.js";
import { type Ending, type Run, stepOf, taskOf } from "../model/run.js";
import type { Suspicion } from "../model/suspects.js";
import { itemOf, type Undoable } from "../model/undo.js";
import { costLeftOf, heldBackBy, type Need, takePermits } from "../permits/memberships.js";

/** More than a leased task takes on the wire besides its state and item. */
export const TASK_OVERHEAD_BYTES = 800;
/** More than a compensation takes to say why it runs, and to name each task that it undoes. */
const UNDO_BYTES = { cause: 16_000, eachItem: 3 };

/** A worker has room for tasks. Every lease passes through here. */
export interface LeaseTasks {
  readonly kind: "lease";
  readonly queue: string;
  readonly handler: string;
  /** What the worker says that its handler costs, or 0. */
  readonly declaredCost: number;
  readonly workerId: string;
  readonly maxTasks: number;
  readonly maxBytes: number;
  /** It asks for a suspect, and for nothing else. */
  readonly suspect?: boolean | undefined;
  /** Set by a stream: how many tasks its worker holds. */
  readonly peers?: number | undefined;
  /** Says which ledgers have a shared limit. Unset where the namespace has none. */
  readonly limited?: ((ledger: string) => boolean) | undefined;
}

export interface LeasedTask {
  readonly runId: string;
  readonly step: string;
  readonly plan: TaskPlan;
  /** With the run and the item, it names the task. */
  readonly visit: number;
  readonly sequence: number;
  readonly item: number;
  readonly attempt: number;
  readonly suspicion: Suspicion | undefined;
  /** The worker must send a `ConfirmStart` before it begins. */
  readonly unconfirmed: true | undefined;
  readonly state: State;
  readonly itemJson: string;
  readonly bytes: number;
  readonly traceparent: string | undefined;
  /** Set for a compensation. */
  readonly undo: UndoOrder | undefined;
  readonly hasStoredSteps: boolean;
  readonly costLeft: number | undefined;
}

/** A worker is about to begin a task. */
export interface ConfirmStart extends LeaseRef {
  readonly kind: "confirmStart";
}

export interface UndoOrder {
  readonly entry: Undoable;
  readonly ending: Ending;
  /** The step that the run was stopped at. */
  readonly stoppedAt: string;
  /** The step to undo is a for-each or a parallel step. */
  readonly fansOut: boolean;
}

/** What a compensation takes on the wire that another task does not. */
export function undoBytesOf(run: Run): number {
  const { current } = run.undo;
  if (!current) return 0;
  const items = current.items ? current.items.to - current.items.from : 0;
  return Buffer.byteLength(itemOf(run, current)) + UNDO_BYTES.cause + items * UNDO_BYTES.eachItem;
}

function undoOrderOf({ undo, plan }: Run): UndoOrder | undefined {
  const { current: entry, ending, stoppedAt = 0 } = undo;
  if (!entry || !ending) return undefined;
  const { task, tasks } = plan.steps[entry.stepIndex] ?? {};
  // A compensation is not told the long lists of runs that a failure may have.
  const told = ending.failure ? { failure: { ...ending.failure, dependencyIds: [], cycle: [] } } : ending;
  return {
    entry,
    ending: told,
    stoppedAt: plan.steps[stoppedAt]?.name ?? "",
    fansOut: !!(tasks ?? task?.itemsKey),
  };
}

function needsOf(run: Run, plan: TaskPlan, price: Price, { limited }: LeaseTasks): Need[] {
  const shared = limited ? sharedLedgers(run, plan).filter(limited) : [];
  const needs: Need[] = shared.map((ledger) => ({ ledger, each: { tasks: 1, cost: price.cost, runs: 0 } }));
  // Even a task that is planned to be free asks its tree, as it may report a cost.
  if (countsTreeCost(run) && !run.undo.ending) {
    const each = { tasks: 0, cost: reservationAt(run, price), runs: 0 };
    needs.unshift({ ledger: treeLedger(run), each, price });
  }
  return needs;
}

/** A task must pass the step's concurrency, then the run's budget, then the limits that span runs. */
export function lease(decision: Decision, command: LeaseTasks): LeasedTask[] {
  const { nowMs, run: before } = decision;
  const { id: runId, state: whole, origin } = before;
  const { declaredCost: declared, suspect = false, peers } = command;
  const undo = undoOrderOf(before);
  const visit = undo?.entry.undoVisit ?? before.visit;
  const { name: step, tasks: plans } = stepOf(before);
  const serves = (item: number): boolean => {
    const plan = taskOf(before, item);
    return (
      plan?.handler === command.handler && plan.queue === command.queue && !heldBackBy(decision.run, plan)
    );
  };
  if (before.end || before.paused || (!plans && !serves(0))) return [];

  const tasks: LeasedTask[] = [];
  for (let room = command.maxBytes, permits = 0; tasks.length < command.maxTasks; permits--) {
    const { run } = decision;
    const { work } = run.progress;
    const next =
      work &&
      nextAttempt(work, nowMs, suspect, (item) => !plans || (serves(item) && !awaitsRoom(run, plans[item])));
    const plan = next && taskOf(run, next.item);
    if (!plan || roomUnder(run, plan) <= 0) break;
    const { item, attempt, suspicion } = next;
    const { stepwise } = recordOf(run, item);
    const price = stepwise ? stepwisePrice(priceOf(plan, declared)) : priceOf(plan, declared);
    const obstacle = obstacleTo(run, price);
    if (obstacle) {
      if (obstacle !== "room") decision.fail(obstacle);
      // The offer was made for a worker that declares another cost, and would keep bringing this one back.
      else if (!awaitsRoom(run, plan))
        decision.emit({ type: "leaseDeferred", note: true, cost: declared, item });
      break;
    }
    const state = plan.itemsKey ? whole.without(plan.itemsKey) : whole;
    const itemJson = (plan.itemsKey ? whole.items(plan.itemsKey)?.[item] : itemOf(run, undo?.entry)) ?? "";
    const bytes = TASK_OVERHEAD_BYTES + state.bytes + (undo ? undoBytesOf(run) : Buffer.byteLength(itemJson));
    if ((room -= bytes) < 0) break;
    if (permits <= 0 || stepwise) {
      const open = Math.min(work.total - work.fresh + work.retries.size, roomUnder(run, plan));
      const count = (plans ?? stepwise) ? 1 : Math.min(open, command.maxTasks - tasks.length);
      if ((permits = takePermits(decision, needsOf(run, plan, price, command), count)) === 0) break;
    }
    const reserved = reservationAt(run, price);
    // Where a loss would weigh heavily, it is worth a commit to know whether the task had begun.
    const unconfirmed = (peers !== undefined && (suspect || plan.maxAttempts === 1)) || undefined;
    const untilMs = Math.min(nowMs + plan.leaseMs, timeoutOf(plan, { leasedAtMs: nowMs, unconfirmed }));
    const { parts, stored } = handlersOf(run);
    if (parts.size > 0)
      retract(
        decision,
        entriesOfItem(parts, item).map(([id]) => id),
      );
    decision.emit({
      type: "taskLeased",
      item,
      attempt,
      worker: command.workerId,
      cost: price.cost,
      declared: declared || undefined,
      reserved: reserved === price.cost ? undefined : reserved,
      stepwise,
      untilMs,
      suspect: suspect || undefined,
      peers,
      unconfirmed,
    });
    const { sequence } = decision.run;
    const { traceparent } = origin;
    tasks.push({
      runId,
      step,
      plan,
      visit,
      sequence,
      item,
      attempt,
      suspicion: peers === undefined ? undefined : suspicion,
      unconfirmed,
      state,
      itemJson,
      bytes,
      traceparent,
      undo,
      hasStoredSteps: stored.size > 0 && !entriesUnder(stored, stepId(item, "")).next().done,
      costLeft: costLeftOf(run),
    });
  }
  return tasks;
}

/** Says whether the task may begin. */
export function confirmStart(decision: Decision, { item, sequence }: ConfirmStart): boolean {
  const held = liveLease(decision.run.progress.work, item, sequence);
  if (held?.unconfirmed) decision.emit({ type: "startConfirmed", note: true, item });
  return held !== undefined;
}
