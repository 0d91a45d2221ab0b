import { Command, InvalidArgumentError, Option } from "commander";
import { loadSimulation, PLANTS } from "./plants.js";

interface Options {
  seeds: number;
  from: number;
  seed?: number;
  plant?: string;
  plants?: true;
}

const FAILURES_TO_SHOW = 10;

function wholeNumber(text: string): number {
  if (!/^[1-9]\d{0,8}$/.test(text))
    throw new InvalidArgumentError("It must be a whole number from 1 to 999999999.");
  return Number(text);
}

async function replay(seed: number, plant: string | undefined): Promise<boolean> {
  const { failure, digest } = await loadSimulation(plant)(seed, console.log);
  console.log(`seed ${String(seed)} (${digest}) ${failure ? `failed ${failure}` : "passed"}`);
  return !failure;
}

/** Stack traces cost more than the rest of a refused call, and a replay has them. */
async function search(
  { from, seeds }: Options,
  plant: string | undefined,
  mostFailures: number,
): Promise<{ failures: string[]; totals: Map<string, number> }> {
  const simulate = loadSimulation(plant);
  const failures: string[] = [];
  const totals = new Map<string, number>();
  Error.stackTraceLimit = 0;
  for (let seed = from; seed < from + seeds && failures.length < mostFailures; seed++) {
    const { failure, digest, counts } = await simulate(seed);
    for (const [what, count] of [["seeds", 1] as const, ...counts])
      totals.set(what, (totals.get(what) ?? 0) + count);
    if (failure) failures.push(`seed ${String(seed)} (${digest}) failed ${failure.split("\n", 1).join()}`);
  }
  return { failures, totals };
}

async function runSeeds(options: Options): Promise<boolean> {
  const { failures, totals } = await search(options, options.plant, FAILURES_TO_SHOW);
  for (const what of [...totals.keys()].sort())
    console.log(`${String(totals.get(what)).padStart(9)} ${what}`);
  for (const failure of failures) console.log(failure);
  const verdict =
    failures.length > 0 ? `${String(failures.length)} failed; replay one with --seed` : "all passed";
  console.log(`${String(totals.get("seeds"))} seeds in ${process.uptime().toFixed()} s: ${verdict}`);
  return failures.length === 0;
}

async function runPlants(options: Options): Promise<boolean> {
  let allCaught = true;
  for (const plant of Object.keys(PLANTS)) {
    const [failure] = (await search(options, plant, 1)).failures;
    console.log(`${plant}: ${failure ? `caught: ${failure}` : "NOT CAUGHT"}`);
    allCaught &&= failure !== undefined;
  }
  return allCaught;
}

const options = new Command("simulate")
  .description("Runs the service against a fake database and clock, with faults, and checks its guarantees.")
  .option("--seeds <count>", "how many seeds to run", wholeNumber, 1000)
  .option("--from <seed>", "the first of them", wholeNumber, 1)
  .addOption(
    new Option("--seed <seed>", "replay one seed, and print its story")
      .argParser(wholeNumber)
      .conflicts("plants"),
  )
  .addOption(
    new Option("--plant <bug>", "put a bug into the service first")
      .choices(Object.keys(PLANTS))
      .conflicts("plants"),
  )
  .option("--plants", "plant each bug in turn, and fail unless the seeds catch it")
  .parse()
  .opts<Options>();

const passing = options.seed
  ? replay(options.seed, options.plant)
  : (options.plants ? runPlants : runSeeds)(options);
void passing.then((passed) => (process.exitCode = passed ? 0 : 1));
