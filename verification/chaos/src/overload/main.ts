import { Argument, Command } from "commander";
import { HEAP_MIB, Scene } from "./scene.js";
import { backlog, flood, type Outcome, type Shape } from "./trials.js";

const MIB = 1024 * 1024;

const SHAPES: Record<string, Shape> = {
  // With one task each, two cores could not send and refuse ten times the capacity in calls of their own.
  small: { inputBytes: 100, batchSize: 1, tasks: 5 },
  "small-batch": { inputBytes: 100, batchSize: 100 },
  large: { inputBytes: MIB, batchSize: 1 },
  "large-batch": { inputBytes: MIB, batchSize: 4 },
  watchers: { inputBytes: 100, batchSize: 100, watchers: 10_000 },
};
const TRIALS = [...Object.keys(SHAPES), "backlog"];

const command = new Command("overload")
  .description(`Offers ten times its capacity to a replica with a heap of ${HEAP_MIB} MiB.`)
  .addArgument(new Argument("[trials...]", "all of them by default").choices(TRIALS))
  .option("--seconds <number>", "how long each flood lasts", Number, 20)
  .option("--backlog <runs>", "the size of the backlog", Number, 50_000)
  .parse();
const options = command.opts<{ seconds: number; backlog: number }>();
if (!(options.seconds > 0 && options.backlog > 0))
  command.error("--seconds and --backlog take positive numbers");

function attempt(scene: Scene, name: string): Promise<Outcome> {
  const shape = SHAPES[name];
  return shape ? flood(scene, name, shape, options.seconds) : backlog(scene, options.backlog);
}

Scene.play(async (scene) => {
  let passed = true;
  for (const name of command.args.length > 0 ? command.args : TRIALS) {
    console.log(name);
    const { figures, checks } = await attempt(scene, name);
    const all = {
      ...checks,
      "the replica is up": scene.alive,
      "it logs no error": scene.loggedErrors.length === 0,
    };
    for (const [label, value] of Object.entries(figures)) console.log(`  ${label.padEnd(28)}${value}`);
    for (const [claim, held] of Object.entries(all)) console.log(`  ${held ? "ok    " : "FAILED"} ${claim}`);
    passed &&= Object.values(all).every(Boolean);
    if (!scene.alive) break;
  }
  for (const line of scene.loggedErrors.slice(0, 5)) console.log(line);
  return passed ? 0 : 1;
});
