import type { Finding } from "./check.js";
import type { StoredRun } from "./stored.js";

/** The limits that span runs, and the prefixes of the keys of the runs under each. */
export const TREE = { name: "tree_race", descendants: 1000, maxCostUnits: 500, leastCostUnits: 450 };
export const CAPPED = { name: "capped", maxTasks: 5 };
export const PACED = { name: "paced", tasksPerSecond: 20, items: 1000 };

const WINDOW_MS = 10_000;
const RATE_TOLERANCE = 0.1;

function originOf({ commits }: StoredRun): { namespace?: string; key?: string; parent?: { rootId: string } } {
  const first = commits[0]?.events[0];
  return first?.type === "runDispatched" ? first.origin : {};
}

/** 1 when a lease begins and -1 when one ends, in order of time. */
function leaseChanges(runs: readonly StoredRun[]): [timeMs: number, change: number][] {
  const CHANGES: Record<string, number> = {
    taskLeased: 1,
    taskCompleted: -1,
    taskFailed: -1,
    taskReleased: -1,
  };
  return runs
    .flatMap(({ commits }) => commits)
    .flatMap(({ timeMs, events }) => events.map(({ type }): [number, number] => [timeMs, CHANGES[type] ?? 0]))
    .filter(([, change]) => change !== 0)
    .sort((a, b) => a[0] - b[0] || a[1] - b[1]);
}

function mostAtOnce(runs: readonly StoredRun[]): number {
  let live = 0;
  return leaseChanges(runs).reduce((most, [, change]) => Math.max(most, (live += change)), 0);
}

function highestRate(runs: readonly StoredRun[]): number {
  const timesMs = leaseChanges(runs).flatMap(([timeMs, change]) => (change > 0 ? [timeMs] : []));
  let first = 0;
  const most = timesMs.reduce((highest, timeMs, last) => {
    while ((timesMs[first] ?? timeMs) <= timeMs - WINDOW_MS) first++;
    return Math.max(highest, last + 1 - first);
  }, 0);
  return (most * 1000) / WINDOW_MS;
}

function costOf(runs: readonly StoredRun[]): number {
  const events = runs.flatMap(({ commits }) => commits.flatMap((commit) => commit.events));
  return events.reduce(
    (sum, event) => sum + (event.type === "taskCompleted" || event.type === "lateResult" ? event.cost : 0),
    0,
  );
}

/** Checks tree budgets and shared limits against the histories of the runs, and not against their ledgers. */
export function checkSharedLimits(stored: readonly StoredRun[]): { summary: string; findings: Finding[] } {
  const under = ({ name }: { name: string }): StoredRun[] =>
    stored.filter((run) => originOf(run).key?.startsWith(`${name}:`));
  const findings: Finding[] = [];
  const expectWithin = (subject: string, value: number, least: number, most: number): number => {
    const what = `reached ${value}, outside ${least} to ${most}`;
    if (value > most || value < least)
      findings.push({ kind: value > most ? "overspent" : "wrong", subject, what });
    return value;
  };

  const spent = under(TREE).map(({ id }) => {
    const tree = stored.filter((run) => originOf(run).parent?.rootId === id);
    // An attempt whose lease was lost holds no reservation, and may succeed all the same.
    const late = tree
      .flatMap(({ commits }) => commits.flatMap(({ events }) => events))
      .filter(({ type }) => type === "lateResult");
    return expectWithin(id, costOf(tree), TREE.leastCostUnits, TREE.maxCostUnits + late.length);
  });
  const leases = expectWithin("the capped group", mostAtOnce(under(CAPPED)), 0, CAPPED.maxTasks);
  const { tasksPerSecond } = PACED;
  const [slowest, fastest] = [tasksPerSecond * (1 - RATE_TOLERANCE), tasksPerSecond * (1 + RATE_TOLERANCE)];
  const rate =
    under(PACED).length > 0
      ? expectWithin("the paced group", highestRate(under(PACED)), slowest, fastest)
      : 0;
  const summary =
    `limits: trees spent [${spent.join(", ")}] of ${TREE.maxCostUnits}; at most ${leases} of ${CAPPED.maxTasks} ` +
    `leases at once; at most ${rate} of ${tasksPerSecond} a second over ${WINDOW_MS / 1000} s`;
  return { summary, findings };
}
