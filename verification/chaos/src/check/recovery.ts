import type { Commit, StoredRun } from "./stored.js";

/** A time in which a run's history did not grow, though nothing but the service held it up from `owedMs` on. */
interface Pause {
  readonly fromMs: number;
  readonly owedMs: number;
  readonly toMs: number;
}

export interface Recovery {
  readonly runId: string;
  readonly tookMs: number;
}

function moves({ events }: Commit): boolean {
  return events.some((event) => !("note" in event));
}

/** Leaves out the times in which a task is leased, and those that a client's call ends. */
function* pausesOf(run: StoredRun, endMsOf: (runId: string) => number): Generator<Pause> {
  const leased = new Set<number>();
  let fromMs = Infinity;
  let timerMs = 0;
  for (const commit of run.commits.filter(moves)) {
    const first = commit.events.find((event) => !("note" in event));
    const byClient = ["signalReceived", "runCancelled", "budgetChanged", "runRetried"].includes(
      first?.type ?? "",
    );
    if (leased.size === 0 && !byClient) {
      const newsMs =
        first?.type === "dependenciesChanged" ? Math.min(...first.sightings.map(({ id }) => endMsOf(id))) : 0;
      yield { fromMs, owedMs: Math.max(timerMs, newsMs), toMs: commit.timeMs };
    }
    fromMs = commit.timeMs;
    timerMs = 0;
    for (const event of commit.events) {
      if (event.type === "taskLeased") leased.add(event.item);
      else if ("item" in event && !("note" in event)) leased.delete(event.item);
      if (event.type === "delayOpened") timerMs = event.wakeAtMs;
      if ("retryAtMs" in event) timerMs = event.retryAtMs ?? 0;
    }
  }
}

/** For every run that was live at a death: how long after it, or after its timer, its next event came. Slowest last. */
export function recoveries(runs: ReadonlyMap<string, StoredRun>, deathsMs: readonly number[]): Recovery[] {
  const endMsOf = (runId: string): number => runs.get(runId)?.commits.findLast(moves)?.timeMs ?? 0;
  const found: Recovery[] = [];
  for (const run of runs.values()) {
    // A permit is held up by other runs' leases.
    if (run.commits.some(({ events }) => events.some(({ type }) => type === "claimChanged"))) continue;
    for (const { fromMs, owedMs, toMs } of pausesOf(run, endMsOf)) {
      const deathMs = deathsMs.find((timeMs) => fromMs <= timeMs && timeMs < toMs);
      if (deathMs !== undefined) found.push({ runId: run.id, tookMs: toMs - Math.max(deathMs, owedMs) });
    }
  }
  return found.sort((a, b) => a.tookMs - b.tookMs);
}
