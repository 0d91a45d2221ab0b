import { randomInt } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { Command, InvalidArgumentError } from "commander";
import { Dice } from "./dice.js";
import { Load } from "./load.js";
import { durationMs, planRounds } from "./schedule.js";
import { System } from "./system.js";
import { keepFolder, runProgram, scratchFolder } from "./teardown.js";
import { until } from "./until.js";
import { judge } from "./verdict.js";

const BETWEEN_ROUNDS_MS = 2000;
const MIN_RUNS_PER_SECOND = 50;
/** With no fault in force, runs that make no progress for this long are stuck. */
const PATIENCE_MS = 60_000;

type Options = Record<"runs" | "faults" | "seed" | "replicas" | "outageSeconds", number>;

function atLeast(min: number): (text: string) => number {
  return (text) => {
    if (!/^\d+$/.test(text) || Number(text) < min)
      throw new InvalidArgumentError(`Give a whole number from ${min}.`);
    return Number(text);
  };
}

/** Waits for as long as runs keep ending. */
async function whileProgressing(load: Load, isDone: () => boolean): Promise<void> {
  for (let before = -1; !isDone() && load.finished > before;) {
    before = load.finished;
    await until(isDone, PATIENCE_MS);
  }
}

async function chaos(
  { runs, faults, seed, replicas, outageSeconds }: Options,
  folder: string,
): Promise<boolean> {
  const beganMs = performance.now();
  const system = await System.start(folder, replicas);
  const load = new Load(system.addresses, String(seed));
  const say = (text: string): void => {
    const seconds = ((performance.now() - beganMs) / 1000).toFixed(0).padStart(4);
    console.log(
      `${seconds} s ${String(load.finished).padStart(7)} ended ${String(load.inFlight).padStart(5)} live  ${text}`,
    );
  };
  const scene = { system, outageMs: outageSeconds * 1000, deathsMs: [] };
  const rounds = planRounds(new Dice(`${seed}:schedule`), faults, outageSeconds > 0);
  const plannedMs = rounds.reduce(
    (sum, round) => sum + durationMs(round) + BETWEEN_ROUNDS_MS,
    BETWEEN_ROUNDS_MS,
  );

  // The load lasts as long as the faults, and on a slow machine the faults wait for the load.
  let enough = false;
  const loading = load.run(Math.max(runs / (plannedMs / 1000), MIN_RUNS_PER_SECOND), () => enough);
  let passedMs = 0;
  for (const [index, round] of rounds.entries()) {
    await sleep(BETWEEN_ROUNDS_MS);
    await whileProgressing(
      load,
      () => load.finished > 0 && load.told.length >= (runs * passedMs) / plannedMs,
    );
    say(round.map(({ name }) => name).join(" + "));
    await Promise.all(
      round.map((fault) => fault.inflict({ ...scene, dice: new Dice(`${seed}:${index}:${fault.name}`) })),
    );
    passedMs += durationMs(round) + BETWEEN_ROUNDS_MS;
  }
  await whileProgressing(load, () => load.told.length >= runs);
  enough = true;
  await loading;
  await whileProgressing(load, () => load.inFlight === 0);

  say("checking");
  const passed = await judge(scene, load.told, folder);
  say(`${passed ? "passed" : "FAILED"}: seed ${seed}, ${faults} faults`);
  return passed;
}

runProgram(async () => {
  const options = new Command("npm run chaos --")
    .option("--runs <count>", "dispatch at least this many runs", atLeast(1), 100_000)
    .option("--faults <count>", "inflict this many faults", atLeast(0), 50)
    .option(
      "--seed <number>",
      "fixes the faults and the workloads, but not the timing",
      atLeast(0),
      randomInt(1e6),
    )
    .option("--replicas <count>", "replicas of the service", atLeast(2), 2)
    .option("--outage-seconds <count>", "how long the whole database is away; 0 for never", atLeast(0), 60)
    .parse()
    .opts<Options>();
  console.log(`Seed ${options.seed}. Starting MongoDB, replicas and workers.`);
  const folder = scratchFolder("weir-chaos-");
  let passed = false;
  try {
    passed = await chaos(options, folder);
  } finally {
    if (!passed) {
      keepFolder(folder);
      console.log(`The logs, the data and any findings are in ${folder}`);
    }
  }
  return passed ? 0 : 1;
});
