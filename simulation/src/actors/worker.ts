import type { MessageInitShape } from "@bufbuild/protobuf";
import { durationFromMs, durationMs } from "@bufbuild/protobuf/wkt";
import type * as pb from "@weir/sdk/proto";
import type { Gateway, Init } from "../world/gateway.js";
import { Machine } from "../world/machine.js";
import type { World } from "../world/world.js";

type Result = MessageInitShape<typeof pb.TaskResultSchema>;

const LAPS = 2;
/** Enough for a few results to make a snapshot worth writing. */
const BULK = "x".repeat(8000);

/** A worker that does its tasks well or badly, but always by the protocol. */
export class Worker {
  readonly machine: Machine;
  /** Since when it has been waiting for a task. */
  idleSinceMs: number | undefined;
  private room: number;
  private polling = false;
  private readonly costs: { name: string; costUnits: bigint }[];

  constructor(
    private readonly world: World,
    private readonly gateway: Gateway,
    readonly handlers: readonly string[],
    private readonly bulky: boolean,
  ) {
    const { random } = world;
    this.machine = new Machine(world, `worker ${random.hex(4)}`);
    this.room = random.int(1, 5);
    this.costs = handlers.map((name) => ({ name, costUnits: BigInt(random.pick([0, 1, 2, 7])) }));
    world.spawn(this.poll());
  }

  private request(maxTasks: number): Init<"pollTasks"> {
    return { workerId: this.machine.name, handlers: this.costs, maxTasks };
  }

  private async poll(): Promise<void> {
    const { world, gateway, machine } = this;
    if (this.polling) return;
    this.polling = true;
    while (this.room > 0) {
      const wait = world.random.maybe(0.95, durationFromMs(world.random.pick([300, 20_000, 20_000])));
      this.idleSinceMs = world.nowMs;
      const { response } = await gateway.insist(machine, "pollTasks", {
        ...this.request(this.room),
        wait,
      } as Init<"pollTasks">);
      this.idleSinceMs = undefined;
      this.begin(response?.tasks);
    }
    this.polling = false;
  }

  private begin(tasks: readonly pb.LeasedTask[] = []): void {
    this.room -= tasks.length;
    for (const task of tasks) this.world.spawn(this.work(task));
  }

  private async work(task: pb.LeasedTask): Promise<void> {
    const { world, gateway, machine } = this;
    const { random } = world;
    let working = true;
    const beat = (): void => {
      machine.after((task.lease ? durationMs(task.lease) : 0) / 3, () => {
        if (!working) return;
        world.spawn(gateway.call(machine, "heartbeat", { tokens: [task.token] }));
        beat();
      });
    };
    beat();
    await machine.sleep(
      random.between(0, random.pick([5, 5, 5, 100, 100, 100, 1200, random.chance(0.3) ? 5000 : 1200])),
    );
    const results = [this.resultOf(task)];
    const next = random.maybe(0.6, this.request(1));
    const { response } = await gateway.insist(machine, "reportTasks", { results, next });
    if (random.chance(0.05)) await gateway.insist(machine, "reportTasks", { results });
    working = false;
    this.room++;
    this.begin(response?.tasks);
    await this.poll();
  }

  /** Every result names its token, so that the history shows whose result was applied. */
  private resultOf({ token, step, stateJson, itemJson }: pb.LeasedTask): Result {
    const { random } = this.world;
    const costUnits = random.maybe(0.1, BigInt(random.int(0, 4)));
    if (random.chance(0.05))
      return { token, outcome: { case: "releaseAfter", value: durationFromMs(random.pick([0, 100, 2500])) } };
    if (random.chance(this.bulky ? 0.3 : 0.1)) {
      const value = { message: token, stack: this.bulky ? BULK : "", permanent: random.chance(0.1) };
      return { token, costUnits, outcome: { case: "error", value } };
    }
    const output: Record<string, unknown> = { token };
    const state = JSON.parse(stateJson) as Record<string, unknown>;
    const laps = Number(state[`${step}_laps`] ?? 0);
    if (laps < LAPS && state[`${step}_jump`] && random.chance(0.7)) {
      output._next_step = state[`${step}_jump`];
      output[`${step}_laps`] = laps + 1;
    }
    // A key's last value wins, so this weighs on the history and not on the state.
    const padding = this.bulky && !itemJson ? `{"pad":"${BULK}${BULK}","pad":0,` : "{";
    const json = random.chance(0.01) ? "[]" : padding + JSON.stringify(output).slice(1);
    return { token, costUnits, outcome: { case: "outputJson", value: json } };
  }
}
