import { addressOfMember, planOfWait, waitsOf, waitsWithoutBound } from "./model/progress/dependencies.js";
import { ALL, successesNeeded } from "./model/quorum.js";
import type { Run } from "./model/run.js";
import { addressOf } from "./support/ids.js";

/** What the search needs of a waiting run, which is far less than the run. */
export interface Waiter {
  readonly id: string;
  /** The addresses of its dependencies that have not ended. */
  readonly active: readonly string[];
  /** How many of them it can do without. */
  readonly spare: number;
}

export function waiterOf(run: Run): Waiter | undefined {
  if (!waitsWithoutBound(run)) return undefined;
  const waiters = waitsOf(run).map((wait): Waiter => {
    const needed = successesNeeded(planOfWait(run, wait)?.quorum ?? ALL, wait.ids.length);
    const active = wait.ids.filter((id) => wait.members.get(id)?.outcome === "active");
    const spare = wait.ids.length - wait.failed - needed;
    return { id: run.id, active: active.map((id) => addressOfMember(run, wait, id)), spare };
  });
  // One that has too few left is about to fail, and so is no deadlock.
  if (waiters.some(({ spare }) => spare < 0)) return undefined;
  if (waiters.length <= 1) return waiters[0];
  // The end of any of a handler's waits may let it go on. So it counts as stuck only if every run that it waits for is.
  if (waiters.some(({ active, spare }) => active.length <= spare)) return undefined;
  const active = [...new Set(waiters.flatMap((waiter) => waiter.active))];
  return { id: run.id, active, spare: active.length - 1 };
}

/**
 * The path from a run back to itself, if it can never complete. `waiters` must hold every run that waits for it,
 * however indirectly: any other cannot be held up by it, and so counts as a way out.
 */
export function deadlockOf(runId: string, waiters: readonly Waiter[]): string[] | undefined {
  const stuck = new Map(waiters.map((waiter) => [addressOf(waiter.id), waiter]));
  const waitersOn = new Map<string, Waiter[]>(waiters.map(({ id }) => [addressOf(id), []]));
  const blockers = new Map<Waiter, number>();
  for (const waiter of waiters) {
    const blocking = waiter.active.filter((address) => stuck.has(address));
    for (const address of blocking) waitersOn.get(address)?.push(waiter);
    blockers.set(waiter, blocking.length);
  }

  // Set free whoever can do without the runs that are still stuck, until nobody can.
  const free = waiters.filter((waiter) => (blockers.get(waiter) ?? 0) <= waiter.spare);
  for (const { id } of free) {
    stuck.delete(addressOf(id));
    for (const waiter of waitersOn.get(addressOf(id)) ?? []) {
      const left = (blockers.get(waiter) ?? 0) - 1;
      blockers.set(waiter, left);
      if (left === waiter.spare) free.push(waiter);
    }
  }

  // The shortest way back. A run that merely waits for a cycle has none, and fails when the cycle does.
  const start = stuck.get(addressOf(runId));
  const cameFrom = new Map<Waiter, Waiter | undefined>(start && [[start, undefined]]);
  for (const waiter of cameFrom.keys()) {
    for (const next of waiter.active.map((address) => stuck.get(address))) {
      if (next && !cameFrom.has(next)) cameFrom.set(next, waiter);
      if (next !== start) continue;
      const path = [runId];
      for (let at: Waiter | undefined = waiter; at; at = cameFrom.get(at)) path.push(at.id);
      return path.reverse();
    }
  }
  return undefined;
}
