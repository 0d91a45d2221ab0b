import assert from "node:assert/strict";
import { setImmediate } from "node:timers/promises";
import { entityOf } from "@weir/service/dist/engine/entity.js";
import { LEDGER_BOUNDS } from "@weir/service/dist/engine/ledger/granting.js";
import { anyById } from "@weir/service/dist/runtime/commit/refs.js";
import { TIMING } from "@weir/service/dist/runtime/support/timing.js";
import { Clients, type Watcher } from "./actors/clients.js";
import { storm } from "./actors/faults.js";
import { Worker } from "./actors/worker.js";
import { HANDLERS } from "./actors/workflows.js";
import { Answers } from "./checks/answers.js";
import { Progress } from "./checks/progress.js";
import { Reality } from "./checks/reality.js";
import { unrest } from "./checks/rest.js";
import { assertSameRun, Truth } from "./checks/truth.js";
import { Cluster } from "./world/cluster.js";
import { Gateway } from "./world/gateway.js";
import { World } from "./world/world.js";

const NAMESPACES = ["default", "blue", "green"];
const USUAL_REFRESH_MS = TIMING.refreshMs;
const CHECK_EVERY_MS = 250;
/** With no fault and no event for this long, the service must have come to rest. */
const REST_WITHIN_MS = 30_000;
const LONGEST_SEED_MS = 600_000;

export interface Outcome {
  readonly failure: string | undefined;
  readonly digest: string;
  readonly counts: ReadonlyMap<string, number>;
}

/** A replica that has seen nothing reads each run from its snapshot and its tail, and has an idle one's timers. */
async function compareWithNewcomer(world: World, truth: Truth, cluster: Cluster): Promise<void> {
  const { runtime, machine } = await cluster.launch();
  const { moment } = truth;
  const reads = Array.from([...truth.accounts, ...truth.ledgers], async ([id, account]) => {
    const revision = await runtime.runs.read(anyById(id));
    const expected = account.deleted ? undefined : "run" in account ? account.run : account.ledger;
    assertSameRun(revision && entityOf(revision), expected, `run ${id} loads as other than its history`);
  });
  await Promise.all([...reads, world.scheduler.sleep(CHECK_EVERY_MS)]);
  for (const { machine: other } of cluster.replicas)
    assert(other.timers <= machine.timers, `${other.name} keeps a timer while nothing is under way`);
  assert.equal(truth.moment, moment, "a run at rest was committed to");
}

async function play(world: World): Promise<void> {
  const { random, scheduler } = world;
  const truth = new Truth(world);
  const reality = new Reality(world, truth);
  const cluster = new Cluster(world, truth.tables);
  const few = random.pick([1, 1000]);
  Object.assign(LEDGER_BOUNDS, { line: few, page: few, idle: few, emptyMs: random.pick([100, 3000]) });
  // A header may be refreshed at any time before its grace ends. Doing so sooner makes brief tasks count as slow ones.
  Object.assign(TIMING, { refreshMs: random.pick([1100, USUAL_REFRESH_MS]) });
  await Promise.all(Array.from({ length: random.pick([1, 2, 2, 2, 3]) }, () => cluster.launch()));

  const bulky = random.chance(0.1);
  const hire = ({ gateway, handlers }: Pick<Worker, "gateway" | "handlers">): Worker =>
    new Worker(world, gateway, reality, handlers, bulky);
  // They use the same keys, handlers and groups.
  const tenants = NAMESPACES.slice(0, random.pick([1, 1, 2, 3])).map((namespace) => {
    const answers = new Answers(world, truth, namespace);
    const gateway = new Gateway(world, cluster, answers, namespace);
    return { answers, gateway, clients: new Clients(world, gateway) };
  });
  const workers = tenants.flatMap(({ gateway }) =>
    [HANDLERS, HANDLERS.slice(random.int(0, 1))].map((handlers) => hire({ gateway, handlers })),
  );
  const everyone = tenants.map(({ clients }) => clients);
  const watchers = (): Watcher[] => everyone.flatMap((clients) => [...clients.watchers]);
  let movedAtMs = 0;
  truth.onChange = (run, before) => {
    movedAtMs = world.nowMs;
    everyone[NAMESPACES.indexOf(run.origin.namespace)]?.react(run, before);
  };
  await Promise.all(everyone.map((clients) => clients.start()));

  let storming = !world.calm;
  if (storming) world.spawn(storm({ world, cluster, workers, hire }).then(() => (storming = false)));
  const progress = new Progress(world, truth, workers, watchers);
  const reasonToWait = (): string | undefined => {
    if (storming || world.nowMs < world.troubledUntilMs || cluster.changing > 0)
      return "a fault has not ended";
    if ([...everyone, ...workers].some(({ busy }) => busy)) return "a call has not been answered";
    for (const { runId, sequence } of watchers())
      if (sequence < truth.account(runId).run.sequence) return `a watcher of ${runId} is behind`;
    return unrest(world, truth, cluster);
  };
  // Rest must be seen twice running, as a write may be on its way the first time.
  for (let restful = 0; restful < 2;) {
    await scheduler.sleep(CHECK_EVERY_MS);
    progress.check();
    const reason = reasonToWait();
    restful = reason ? 0 : restful + 1;
    const plannedMs = everyone.map(({ plannedUntilMs }) => plannedUntilMs);
    const quietMs = world.nowMs - Math.max(movedAtMs, ...plannedMs, world.troubledUntilMs);
    if (reason && (quietMs > REST_WITHIN_MS || world.nowMs > LONGEST_SEED_MS))
      assert.fail(`no rest: ${reason}`);
  }

  for (const { machine } of [...workers, ...everyone]) machine.kill();
  for (const { gateway, answers } of tenants) {
    gateway.hangUp();
    answers.effects.check();
  }
  reality.checkAtRest();
  for (const reader of everyone.flatMap(({ readers }) => readers))
    reader.checkAtRest(truth.account(reader.runId));
  truth.spans.checkAtRest();
  await compareWithNewcomer(world, truth, cluster);
}

/** Plays one seed. The same seed always plays the same way. */
export async function simulate(seed: number, print?: (line: string) => void): Promise<Outcome> {
  const world = new World(seed, print);
  const { scheduler } = world;
  process.on("unhandledRejection", world.fail);
  let finished = false;
  world.spawn(
    play(world).then(() => {
      finished = true;
      scheduler.stop();
    }),
  );
  await scheduler.run(world.fail);
  // Node reports unhandled rejections only once it gets a turn.
  await setImmediate();
  process.off("unhandledRejection", world.fail);
  if (!finished) world.fail("the simulation ran out of things to do");
  return { failure: world.failure, digest: world.finish(), counts: world.counts };
}
