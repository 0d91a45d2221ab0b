import { durationFromMs, durationMs } from "@bufbuild/protobuf/wkt";
import type * as pb from "@weir/sdk/proto";
import type { Deed, Reality } from "../checks/reality.js";
import type { Gateway } from "../world/gateway.js";
import { Machine } from "../world/machine.js";
import type { World } from "../world/world.js";
import { Agent, programOf } from "./agent.js";
import type { Link, Linked, Result } from "./link.js";
import { PollingLink } from "./polling-link.js";
import { StreamLink } from "./stream-link.js";

const RELEASE = { case: "releaseAfter", value: {} } as const;
const LAPS = 2;
/** Enough for a few results to make a snapshot worth writing. */
const BULK = "x".repeat(8000);

/** A worker that does its tasks well or badly, but always by the protocol. */
export class Worker implements Linked {
  readonly machine: Machine;
  readonly slots: number;
  readonly costs: { name: string; costUnits: bigint }[];
  readonly stale = new Set<string>();
  readonly link: Link;
  /** The tasks and costs that the service has yet to hear of. */
  private unreported = 0;

  constructor(
    readonly world: World,
    readonly gateway: Gateway,
    private readonly reality: Reality,
    readonly handlers: readonly string[],
    private readonly bulky: boolean,
  ) {
    const { random } = world;
    this.machine = new Machine(world, `worker ${random.hex(4)}`);
    this.slots = random.int(1, 5);
    this.costs = handlers.map((name) => ({ name, costUnits: BigInt(random.pick([0, 0, 1, 2, 7])) }));
    this.link = random.chance(0.6) ? new StreamLink(this) : new PollingLink(this);
  }

  get busy(): boolean {
    return this.unreported > 0;
  }

  begin(tasks: readonly pb.LeasedTask[]): void {
    for (const task of tasks) this.owe(this.work(task));
  }

  private owe(report: Promise<unknown>): void {
    this.unreported++;
    this.world.spawn(report.then(() => this.unreported--));
  }

  private async work(task: pb.LeasedTask): Promise<void> {
    const { machine, link } = this;
    const { token } = task;
    let working = true;
    const beat = (): void => {
      machine.after((task.lease ? durationMs(task.lease) : 0) / 3, () => {
        if (!working) return;
        link.heartbeat(token);
        beat();
      });
    };
    beat();
    if (task.suspicion) this.world.count("suspects tried");
    if (task.confirmStart) await link.confirm(token);
    if (task.confirmStart && this.stale.has(token)) await link.report({ token, outcome: RELEASE }, true);
    else await this.perform(task);
    working = false;
  }

  private async perform(task: pb.LeasedTask): Promise<void> {
    const { machine, reality, link } = this;
    const { random } = this.world;
    const { token } = task;
    const deed = reality.begin(task);
    const program = this.world.hasAgents ? programOf(task) : [];
    // A compensation's effect is its success, which is left to the rest of this function.
    const early =
      program.length > 0 &&
      (await new Agent(this, deed, () => task.undo ?? reality.takeEffect(deed)).run(program));
    if (early)
      return this.end(deed, { token, outcome: early }, early.case === "error" && !early.value.uncaughtKeys);
    const halfMs =
      random.between(0, random.pick([5, 5, 5, 100, 100, 100, 1200, random.chance(0.3) ? 5000 : 1200])) / 2;
    await machine.sleep(halfMs);
    if (random.chance(0.15)) this.spend(deed, random.chance(0.8));
    const result = this.resultOf(task);
    const mayHaveActed = result.outcome?.case === "error" && !result.outcome.value.permanent && !task.undo;
    if (result.outcome?.case === "outputJson" || (mayHaveActed && random.chance(0.5)))
      reality.takeEffect(deed);
    if (random.chance(0.03)) await link.report({ token, outcome: RELEASE, stillRunning: true }, false);
    await machine.sleep(halfMs);
    if (random.chance(0.1)) this.spend(deed, false);
    // Half of all handlers heed the news that they are not wanted, whether or not their work is done by then.
    const interrupted = (this.stale.has(token) && random.chance(0.5)) || random.chance(0.02);
    if (interrupted) result.outcome = { case: "error", value: { message: token } };
    await this.end(deed, result, interrupted);
  }

  private async end(deed: Deed, result: Result, interrupted: boolean): Promise<void> {
    const { reality, link } = this;
    const { random } = this.world;
    deed.spentByEnd = deed.spent;
    deed.succeeded = result.outcome?.case === "outputJson";
    const costUnits = deed.spent === undefined ? undefined : BigInt(deed.spent);
    const last = { ...result, interrupted, costUnits } as Result;
    await link.report(last, true);
    deed.reported = true;
    reality.checkRecorded(deed);
    if (random.chance(0.05)) await link.report(last, false);
    if (random.chance(0.03)) this.spend(deed, true);
  }

  /** With `says`, it tells the service at once. Otherwise its result does. */
  private spend(deed: Deed, says: boolean): void {
    const total = (deed.spent = (deed.spent ?? 0) + this.world.random.int(0, 4));
    if (!says) return;
    const sent = this.link.cost(deed.task.token, BigInt(total));
    this.owe(sent.then(() => (deed.acknowledged = Math.max(deed.acknowledged, total))));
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
    // A text that grows, of which a commit stores only the new end.
    if (this.bulky && !itemJson)
      output.log = `${(state.log as string | undefined) ?? BULK.slice(0, 1100)}${token}`;
    // A key's last value wins, so this weighs on the history and not on the state.
    const padding = this.bulky && !itemJson ? `{"pad":"${BULK}${BULK}","pad":0,` : "{";
    const json = random.chance(0.01) ? "[]" : padding + JSON.stringify(output).slice(1);
    return { token, outcome: { case: "outputJson", value: json } };
  }
}
