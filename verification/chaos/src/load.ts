import { setTimeout as sleep } from "node:timers/promises";
import { Weir } from "@weir/sdk";
import { AdminService } from "@weir/sdk/proto";
import { CAPPED, PACED } from "./check/shared-limits.js";
import { Client, type Told } from "./client.js";
import { byWeight, Dice } from "./dice.js";
import { WORKLOADS } from "./workloads.js";

const MAX_IN_FLIGHT = 600;
const TICK_MS = 50;
/** After a stall, the load runs this many times as fast until it has caught up. */
const CATCH_UP = 2;
const TURNS = 20_000;
const MIX = byWeight(WORKLOADS);

/** Dispatches runs at a steady rate, and sees each to its end. */
export class Load {
  readonly told: Told[] = [];
  finished = 0;
  private readonly connections: Weir[];

  constructor(
    addresses: readonly string[],
    private readonly seed: string,
  ) {
    this.connections = [addresses, addresses.toReversed()].map(
      (address) => new Weir({ address, retryForMs: 300_000 }),
    );
  }

  get inFlight(): number {
    return this.told.length - this.finished;
  }

  async run(runsPerSecond: number, isEnough: () => boolean): Promise<void> {
    for (const [value, caps] of [
      [CAPPED.name, { maxTasks: CAPPED.maxTasks }],
      [PACED.name, { maxTasksPerSecond: PACED.tasksPerSecond }],
    ] as const) {
      const limit = { scope: { scope: { case: "group", value } }, ...caps } as const;
      for (const weir of this.connections) await weir.call(AdminService.method.setLimit, { limit });
    }
    const beganMs = performance.now();
    for (let lastMs = beganMs; !isEnough(); await sleep(TICK_MS)) {
      const nowMs = performance.now();
      const behind = ((nowMs - beganMs) / 1000) * runsPerSecond - this.told.length;
      const burst = ((nowMs - lastMs) / 1000) * runsPerSecond * CATCH_UP;
      lastMs = nowMs;
      for (let left = Math.min(behind, burst, MAX_IN_FLIGHT - this.inFlight); left > 0; left--)
        void this.driveOne();
    }
  }

  private async driveOne(): Promise<void> {
    const dice = new Dice(`${this.seed}:run:${this.told.length}`);
    const { workflow, drive } =
      WORKLOADS.find(({ turn }) => turn === this.told.length % TURNS) ?? dice.pick(MIX);
    const told: Told = {
      key: `${workflow.definition.name}:${this.told.length}`,
      dispatches: [],
      signals: [],
    };
    this.told.push(told);
    try {
      await drive(new Client(this.connections, workflow, told, dice));
    } catch (error) {
      told.error = String(error);
    }
    this.finished++;
  }
}
