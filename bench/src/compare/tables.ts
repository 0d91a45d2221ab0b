import type { Outcome } from "../load.js";
import { figure, median, table, verdict } from "../report.js";
import { type CpuMs, ROLES } from "../stage.js";
import { BASELINE, type System } from "./systems.js";
import type { Metric, Workload } from "./workloads.js";

export interface Measurement extends Outcome {
  system: string;
  workload: string;
  round: number;
  perSecond: number;
  cpuMs: CpuMs;
  cpuMsPerRun: number;
  writesPerRun: number | undefined;
  bytesPerStep: number | undefined;
}

const UNITS: Record<Metric, string> = {
  perSecond: "per s",
  p50Ms: "p50 ms",
  p99Ms: "p99 ms",
  cpuMsPerRun: "CPU ms",
};

/** The medians against the targets, and what each run cost. */
export function tables(systems: System[], workloads: Workload[], measurements: Measurement[]): string {
  function roundsOf(system: System | undefined, { name, peersRun }: Workload): Measurement[] {
    const workload = (system?.peer && peersRun) || name;
    return measurements.filter((one) => one.system === system?.name && one.workload === workload);
  }

  const baseline = systems.find(({ name }) => name === BASELINE);
  const judged = baseline ? systems.filter(({ peer }) => !peer) : [];
  const results = workloads.flatMap((workload) =>
    (Object.entries(workload.targets) as [Metric, number][]).map(([metric, target]) => {
      const valueOf = (system: System | undefined): number =>
        median(roundsOf(system, workload).map((one) => one[metric]));
      const verdicts = judged.flatMap((system) => {
        const ratio = valueOf(system) / valueOf(baseline);
        return [figure(ratio), verdict(ratio, metric === "perSecond" ? "≥" : "≤", target)];
      });
      return [workload.title, UNITS[metric], ...systems.map(valueOf).map(figure), ...verdicts];
    }),
  );

  const costs = workloads.flatMap((workload) =>
    systems.flatMap((system) => {
      const rounds = roundsOf(system, workload);
      if (rounds.length === 0) return [];
      const cell = (pick: (one: Measurement) => number | undefined): string =>
        figure(median(rounds.map((one) => pick(one) ?? NaN)));
      const perRole = ROLES.map((role) => cell(({ cpuMs, count }) => (cpuMs[role] ?? NaN) / count));
      const totals = (["cpuMsPerRun", "writesPerRun", "bytesPerStep"] as const).map((key) =>
        cell((one) => one[key]),
      );
      return [[workload.title, system.title, ...perRole, ...totals]];
    }),
  );

  const ratioTitles = judged.flatMap(({ title }) => [`${title} / ${baseline?.title}`, "Target"]);
  return [
    table(["Workload", "Median", ...systems.map(({ title }) => title), ...ratioTitles], results),
    "CPU in ms and documents written per run (or per parent, or per call), and stored bytes per step:",
    table(["Workload", "System", ...ROLES, "all", "writes", "bytes"], costs),
  ].join("\n\n");
}
