import { exceeded } from "./budget.js";
import type { TaskPlan } from "./plan.js";
import type { Failure, Run } from "./run.js";

// What a task will cost is known only once it has run. Until then it holds a reservation: what was declared for it,
// or the most that its like has been seen to cost, whichever is more.

/** Tasks without a declared cost that may be in flight under a cost limit before any has given a result. */
const FIRST_WINDOW = 16;
/** After this many results, what has been seen is trusted as a declared cost is. */
export const RESULTS_TO_TRUST = 64;

/** What tasks of one handler, declared in one way, are expected to cost. */
export interface Price {
  /** Tasks with the same key learn from each other. */
  readonly key: string;
  readonly handler: string;
  /** What a success is charged unless it reports a cost. */
  readonly cost: number;
  /** False for the default of 1, and for 0, as neither says anything about what a handler may report. */
  readonly trusted: boolean;
  /** The handler's steps reserve for themselves, so the task reserves nothing and is charged only what it reports. */
  readonly stepwise?: true;
}

/** What the attempts at one price have been seen to cost. */
export interface Seen {
  readonly most: number;
  /** Counted up to RESULTS_TO_TRUST. */
  readonly results: number;
}

export const UNSEEN: Seen = { most: 0, results: 0 };

/** The attempts in flight, live or revoked, that have one price and count towards the same shared limits. */
export interface Load {
  readonly id: number;
  readonly price: Price;
  readonly ledgers: readonly string[];
  /** Their step has a compensation, which must wait for them. */
  readonly undoable: boolean;
  readonly tasks: number;
  /** What they have been charged so far, which comes off their reservations. */
  readonly charged: number;
}

/** `declared` is what the worker says that its handler costs, or 0. */
export function priceOf(
  { handler, costUnits }: TaskPlan,
  declared: number,
  cost = costUnits ?? Math.max(1, declared),
): Price {
  const trusted = (costUnits ?? declared) > 0;
  return { key: `${String(cost)}${trusted ? "" : "?"}:${handler}`, handler, cost, trusted };
}

export function stepwisePrice({ handler, cost }: Price): Price {
  return { key: `${String(cost)}/:${handler}`, handler, cost, trusted: true, stepwise: true };
}

/** Of a step inside a handler. Each says anew what it needs, so nothing is learned of it. */
export function priceOfStep(cost: number): Price {
  return { key: `${String(cost)}!`, handler: "", cost, trusted: true };
}

/** What a success is charged in all. Only a step can make its tasks free. */
export function costOfSuccess({ cost, stepwise }: Price, reported: number | undefined): number {
  return stepwise ? (reported ?? 0) : Math.max(reported ?? cost, Math.min(cost, 1));
}

export function seenAt(run: Run, { key }: Price): Seen {
  return run.attempts.seen.get(key) ?? UNSEEN;
}

/** What one more task at this price must reserve. */
export function reservationAt(run: Run, price: Price): number {
  return price.stepwise ? 0 : Math.max(price.cost, seenAt(run, price).most);
}

export function reservedCost(run: Run): number {
  let sum = 0;
  for (const { price, tasks, charged } of run.attempts.loads)
    if (!price.stepwise) sum += tasks * reservationAt(run, price) - charged;
  return sum;
}

/**
 * How many tasks at this price may be in flight under a cost limit. The number grows with each result and does not
 * jump to all at the first, which may be a cache hit that cost nothing.
 */
export function windowAt({ trusted }: Price, { results }: Seen): number {
  return trusted || results >= RESULTS_TO_TRUST ? Infinity : FIRST_WINDOW * (1 + results);
}

/**
 * What keeps one more task at this price from being leased under the run's own budget: a failure if it can never fit,
 * or "room" if it must wait for attempts in flight. A compensation is always affordable.
 */
export function obstacleTo(run: Run, price: Price): Failure | "room" | undefined {
  if (run.undo.ending) return undefined;
  const needed = run.usage.costUnits + reservationAt(run, price);
  const failure = exceeded(run.budget, "maxCostUnits", needed);
  // The step may yet complete without this task, through those that are leased.
  if (failure) return run.progress.work?.leases.size ? "room" : failure;
  const limit = run.budget.maxCostUnits;
  if (limit === undefined) return undefined;
  let tasks = 0;
  for (const load of run.attempts.loads) if (load.price.key === price.key) tasks += load.tasks;
  return needed + reservedCost(run) > limit || tasks >= windowAt(price, seenAt(run, price))
    ? "room"
    : undefined;
}

/** Whether a task will most likely not fit the budget until some attempt has ended. */
export function awaitsRoom(run: Run, plan: TaskPlan | undefined): boolean {
  if (!plan || run.attempts.loads.length === 0) return false;
  return obstacleTo(run, priceOf(plan, run.progress.work?.declared.get(plan.handler) ?? 0)) === "room";
}

/** A step inside a handler reports only what passes its reservation. So a run that is over its limit needs those too. */
export function costIfOverspent({ budget, usage, attempts }: Run): number {
  let cost = usage.costUnits;
  if (cost > (budget.maxCostUnits ?? Infinity))
    for (const step of attempts.reservations.values()) cost += step.cost;
  return cost;
}
