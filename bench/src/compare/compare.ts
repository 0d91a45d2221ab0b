import { setTimeout as sleep } from "node:timers/promises";
import type { Outcome } from "../load.js";
import type { Options } from "../options.js";
import { figure, type Report } from "../report.js";
import { Stage } from "../stage.js";
import type { System } from "./systems.js";
import { type Measurement, tables } from "./tables.js";
import { type Workload, WORKLOADS } from "./workloads.js";

const OVERRUN_LIMIT_MS = 180_000;
/** Time for the writes that a system makes after it has answered. */
const LATE_WRITES_MS = 1500;

function workloadsOf(system: System, chosen: Workload[]): Workload[] {
  const names = chosen.map(({ name, peersRun }) => (system.peer && peersRun) || name);
  return [...new Set(names)]
    .filter((name) => !system.skips?.includes(name))
    .flatMap((name) => WORKLOADS.filter((workload) => workload.name === name));
}

async function playRound(
  stage: Stage,
  system: System,
  round: number,
  options: Options,
  record: (measurement: Measurement) => void,
): Promise<void> {
  const server = await system.start(stage);
  await stage.start("worker", system.worker, { ...server.env, BENCH_LOAD: String(system.load ?? 1) });
  await server.onWorker?.();
  const client = await stage.start("client", system.client, server.env);

  for (const [at, { name, job, weighed, stretch = 1 }] of workloadsOf(system, options.workloads).entries()) {
    const inFlight = job.inFlight * (system.load ?? 1);
    const load = (seconds: number): Promise<Outcome> =>
      stage.within(seconds * 1000 + OVERRUN_LIMIT_MS, client.ask({ ...job, inFlight, seconds }));
    const weigh = (): Promise<number> => sleep(LATE_WRITES_MS).then(() => server.storedBytes());

    const bytesBefore = weighed && (await (at === 0 ? server.storedBytes() : weigh()));
    // No pause follows, so the work that the warm-up put off is paid for in place of the measurement's own.
    const warmup = await load(options.warmupSeconds / (at === 0 ? 1 : 8));
    const before = await server.traffic?.();
    const { result, cpuMs } = await stage.observe(`${system.name}-${name}-${round}`, () =>
      load(options.seconds * stretch),
    );
    const after = await server.traffic?.();
    const steps = (warmup.count + result.count) * job.size;
    record({
      system: system.name,
      workload: name,
      round,
      ...result,
      perSecond: (result.count * 1000) / result.elapsedMs,
      cpuMs,
      cpuMsPerRun: Object.values(cpuMs).reduce((a, b) => a + b) / result.count,
      writesPerRun: before && after && (after.writes - before.writes) / result.count,
      bytesPerStep: bytesBefore === undefined ? undefined : ((await weigh()) - bytesBefore) / steps,
    });
  }
}

export async function compare(options: Options): Promise<Report> {
  const measurements: Measurement[] = [];
  const failures: string[] = [];
  function record(measurement: Measurement): void {
    measurements.push(measurement);
    const { round, system, workload, perSecond, p50Ms } = measurement;
    console.error(`round ${round}, ${system}, ${workload}: ${figure(perSecond)}/s, p50 ${figure(p50Ms)} ms`);
  }
  for (let round = 1; round <= options.rounds; round++) {
    for (const system of options.systems) {
      if (round > (system.maxRounds ?? Infinity)) continue;
      await Stage.with(system.peer ? undefined : options.profileFolder, (stage) =>
        playRound(stage, system, round, options, record),
      ).catch((error: Error) => failures.push(`${system.name}, round ${round}: ${error.message}`));
    }
  }
  return { markdown: tables(options.systems, options.workloads, measurements), measurements, failures };
}
