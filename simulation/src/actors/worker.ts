import type { MessageInitShape } from "@bufbuild/protobuf";
import { durationFromMs, durationMs } from "@bufbuild/protobuf/wkt";
import type * as pb from "@weir/sdk/proto";
import type { Deed, Reality } from "../checks/reality.js";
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
  private reporting = 0;
  private readonly slots: number;
  private readonly costs: { name: string; costUnits: bigint }[];

  constructor(
    private readonly world: World,
    readonly gateway: Gateway,
    private readonly reality: Reality,
    readonly handlers: readonly string[],
    private readonly bulky: boolean,
  ) {
    const { random } = world;
    this.machine = new Machine(world, `worker ${random.hex(4)}`);
    this.room = this.slots = random.int(1, 5);
    this.costs = handlers.map((name) => ({ name, costUnits: BigInt(random.pick([0, 0, 1, 2, 7])) }));
    world.spawn(this.poll());
  }

  /** It has a task or a cost that the service has yet to hear of. */
  get busy(): boolean {
    return this.room < this.slots || this.reporting > 0;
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
    const { world, gateway, machine, reality } = this;
    const { random } = world;
    const deed = reality.begin(task);
    let working = true;
    let isUnwanted = false as boolean;
    const beat = (): void => {
      machine.after((task.lease ? durationMs(task.lease) : 0) / 3, () => {
        if (!working) return;
        const call = gateway.call(machine, "heartbeat", { tokens: [task.token] });
        world.spawn(call.then(({ response }) => (isUnwanted ||= !!response?.staleTokens.length)));
        beat();
      });
    };
    beat();
    const halfMs =
      random.between(0, random.pick([5, 5, 5, 100, 100, 100, 1200, random.chance(0.3) ? 5000 : 1200])) / 2;
    await machine.sleep(halfMs);
    if (random.chance(0.15)) this.spend(deed, random.chance(0.8));
    const result = this.resultOf(task);
    const failsAfterEffect =
      result.outcome?.case === "error" && !result.outcome.value.permanent && !task.undo;
    if (result.outcome?.case === "outputJson" || (failsAfterEffect && random.chance(0.5)))
      reality.takeEffect(deed);
    if (random.chance(0.03)) {
      const outcome = { case: "releaseAfter", value: {} } as const;
      await gateway.insist(machine, "reportTasks", {
        results: [{ token: task.token, outcome, stillRunning: true }],
      });
    }
    await machine.sleep(halfMs);
    if (random.chance(0.1)) this.spend(deed, false);
    // Half of all handlers heed the news that they are not wanted, whether or not their work is done by then.
    const interrupted = (isUnwanted && random.chance(0.5)) || random.chance(0.02);
    if (interrupted) result.outcome = { case: "error", value: { message: task.token } };
    deed.spentByEnd = deed.spent;
    deed.succeeded = result.outcome?.case === "outputJson";
    const results = [
      { ...result, interrupted, costUnits: deed.spent === undefined ? undefined : BigInt(deed.spent) },
    ];
    const next = random.maybe(0.6, this.request(1));
    const { response } = await gateway.insist(machine, "reportTasks", { results, next });
    deed.reported = true;
    this.begin(response?.tasks);
    if (random.chance(0.05)) await gateway.insist(machine, "reportTasks", { results });
    if (random.chance(0.03)) this.spend(deed, true);
    working = false;
    this.room++;
    await this.poll();
  }

  /** With `says`, it tells the service at once. Otherwise its result does. */
  private spend(deed: Deed, says: boolean): void {
    const total = (deed.spent = (deed.spent ?? 0) + this.world.random.int(0, 4));
    if (!says) return;
    const costs = [{ token: deed.task.token, costUnits: BigInt(total) }];
    this.reporting++;
    const call = this.gateway.insist(this.machine, "heartbeat", { costs });
    this.world.spawn(
      call.then(() => {
        this.reporting--;
        deed.acknowledged = Math.max(deed.acknowledged, total);
      }),
    );
  }

  /** Every result names its token, so that the history shows whose result was applied. */
  private resultOf({ token, step, stateJson, itemJson }: pb.LeasedTask): Result {
    const { random } = this.world;
    if (random.chance(0.05))
      return { token, outcome: { case: "releaseAfter", value: durationFromMs(random.pick([0, 100, 2500])) } };
    if (random.chance(this.bulky ? 0.3 : 0.1)) {
      const value = { message: token, stack: this.bulky ? BULK : "", permanent: random.chance(0.1) };
      return { token, outcome: { case: "error", value } };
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
    return { token, outcome: { case: "outputJson", value: json } };
  }
}
