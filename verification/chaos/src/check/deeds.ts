import type { Deed } from "../worker-log.js";
import type { Audit, Report } from "./audit.js";

/** The workloads that really spend: what each paid call costs, their limits, and the most that they may come to. */
export const SPENDERS = {
  losers: { each: 10, limit: 60, most: 60 },
  undeclared: { each: 100, limit: 500, most: 1600 },
  timeouts: { each: 10, limit: 10, most: 10 },
  agent: { each: 10, limit: 60, most: 60, inSteps: true },
};

function checkSpending(audit: Audit, calls: number, report: Report): void {
  const spender = Object.entries(SPENDERS).find(([name]) => audit.key?.startsWith(`${name}:`))?.[1];
  if (!spender) return;
  const { each, most } = spender;
  const really = calls * each;
  const shown = `its handlers spent ${really}, and it shows ${audit.costUnits}`;
  if ("inSteps" in spender) {
    // A step that is lost with its worker is charged, whether or not its function had been called.
    if (audit.costUnits < really) report("lost", shown);
    if (audit.costUnits > really + each * audit.lapsed.size) report("doubled", shown);
    if (really > most) report("overspent", shown);
    return;
  }
  // Nobody can know what a worker spent just before it died, nor reserve for one that has lost its lease.
  if (audit.costUnits < really - each * audit.unheard.size) report("lost", shown);
  if (audit.costUnits > really) report("doubled", shown);
  if (really > most + each * audit.lapsed.size) report("overspent", shown);
}

function checkRefunds(audit: Audit, deeds: readonly Deed[], report: Report): void {
  const timesOf = (kind: Deed["kind"], taskId: string): number[] =>
    deeds.filter((deed) => deed.kind === kind && deed.taskId === taskId).map(({ timeMs }) => timeMs);
  for (const taskId of new Set(deeds.filter(({ kind }) => kind === "charged").map((deed) => deed.taskId))) {
    // A task's id is its idempotency key, so only its first charge takes money.
    const chargedMs = Math.min(...timesOf("charged", taskId));
    const refundsMs = timesOf("refunded", taskId);
    const mayBeUntold = refundsMs.length > 0 && audit.unheard.size > 0;
    if (audit.end === "runCancelled" && !mayBeUntold && !refundsMs.some((timeMs) => timeMs >= chargedMs))
      report("lost", `the charge ${taskId} was never refunded`);
  }
}

/** Holds one run's history against what its handlers really spent and did. */
export function checkDeeds(audit: Audit, deeds: readonly Deed[], report: Report): void {
  checkSpending(audit, deeds.filter(({ kind }) => kind === "spent").length, report);
  checkRefunds(audit, deeds, report);
}
