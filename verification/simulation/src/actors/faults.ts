import type { Cluster, Replica } from "../world/cluster.js";
import { FAIR, type World } from "../world/world.js";
import type { Worker } from "./worker.js";

export interface Targets {
  readonly world: World;
  readonly cluster: Cluster;
  readonly workers: Worker[];
  /** Gives a worker like this one. */
  hire(like: Worker): Worker;
}

/** Long enough, at the top, for another replica to take over. */
function durationMs({ random }: World): number {
  return random.between(0, random.pick([200, 2500, 8000]));
}

/** Strikes whichever replica sends one of the next writes, just after the write has left. */
function afterAWrite({ world, cluster }: Targets, strike: (replica: Replica) => void): void {
  let left = world.random.int(1, 10);
  for (const replica of cluster.replicas) {
    const earlier = replica.link.onWrite;
    replica.link.onWrite = () => {
      earlier?.();
      if (--left === 0) strike(replica);
    };
  }
}

const FAULTS: Record<string, (targets: Targets, replica: Replica) => void> = {
  crash({ cluster }, replica) {
    cluster.crash(replica);
  },
  crashBetweenWrites(targets) {
    afterAWrite(targets, targets.cluster.crash.bind(targets.cluster));
  },
  shutDown({ cluster }, replica) {
    cluster.shutDown(replica);
  },
  pause(targets) {
    const { world } = targets;
    afterAWrite(targets, ({ machine }) => {
      machine.freeze(world.trouble("pauses", durationMs(world)));
    });
  },
  outage({ world, cluster }, replica) {
    const untilMs = world.nowMs + world.trouble("outages", durationMs(world));
    for (const { machine } of world.random.chance(0.5) ? cluster.replicas : [replica]) {
      world.record(`${machine.name} is cut off until ${untilMs.toFixed()}`);
      machine.cutOffUntilMs = Math.max(machine.cutOffUntilMs, untilMs);
    }
  },
  refusedWrites({ world }) {
    // Long enough, at the top, to outlast any lease and any call.
    const forMs = world.trouble(
      "lasting write errors",
      world.random.chance(0.2) ? 20_000 : durationMs(world),
    );
    world.refusesWritesUntilMs = Math.max(world.refusesWritesUntilMs, world.nowMs + forMs);
    world.record(`the database refuses writes until ${world.refusesWritesUntilMs.toFixed()}`);
  },
  clockJump({ world }) {
    const byMs = world.random.int(-2000, 2000);
    world.record(`the database's clock jumps by ${String(byMs)} ms`);
    world.databaseEpochMs += byMs;
    world.trouble("clock jumps", Math.abs(byMs));
  },
  deadWorker({ world, workers, hire }) {
    const [worker] = workers.splice(world.random.int(0, workers.length - 1), 1) as [Worker];
    // Its polls may stay open, and go on leasing tasks to nobody.
    if (world.random.chance(0.5)) worker.machine.onDeath.clear();
    worker.machine.kill();
    world.trouble("dead workers");
    workers.push(hire(worker));
  },
  zombieWorker({ world, workers }) {
    world.random.pick(workers).machine.freeze(world.trouble("zombie workers", durationMs(world)));
  },
};

/** Each seed has a mix of its own, as some bugs show only where other faults are absent. */
export async function storm(targets: Targets): Promise<void> {
  const { world, cluster } = targets;
  const { random, scheduler } = world;
  const rate = (highest: number): number => (random.chance(0.5) ? highest * random.fraction() ** 2 : 0);
  world.weather = {
    failedCall: rate(0.25),
    slowCall: rate(0.1),
    lostChange: rate(1),
    lateChange: rate(0.2),
    lostMessage: rate(0.1),
  };
  const faults = Object.values(FAULTS).filter(() => random.chance(0.5));
  const gapMs = random.pick([500, 1500, 3000]);
  for (const endMs = world.nowMs + random.between(2000, 8000); world.nowMs < endMs;) {
    await scheduler.sleep(random.between(0, gapMs));
    if (faults.length > 0 && cluster.replicas.length > 0)
      random.pick(faults)(targets, random.pick(cluster.replicas));
  }
  world.weather = FAIR;
  for (const { link } of cluster.replicas) link.onWrite = undefined;
}
