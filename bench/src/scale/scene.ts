import { ok, strictEqual } from "node:assert";
import { setTimeout as sleep } from "node:timers/promises";
import type { Weir } from "@weir/sdk";
import { node } from "../child.js";
import { keepInFlight, timeMs } from "../load.js";
import type { WeirServer } from "../servers/weir.js";
import { type Role, ROLES, type Stage } from "../stage.js";
import { memoryMib } from "../usage.js";
import { steps } from "../weir/workflows.js";

const IN_FLIGHT = 256;
const WARMUP_RUNS = 2000;
export const MOST_PARKED_MIB = 300;
export const MOST_GROWTH = 12;

export interface Figure {
  name: string;
  value: number;
  /** The most that it may be, at either size. */
  most?: number;
  /** The most that it may grow, from the size to ten times it. */
  mostGrowth?: number;
}

export interface SceneSettings {
  name: string;
  shrink: number;
  settleSeconds: number;
}

export function times(
  count: number,
  call: (n: number) => Promise<unknown>,
  inFlight = IN_FLIGHT,
): Promise<void> {
  return keepInFlight(inFlight, (index) => index < count, call);
}

/** A fresh Weir for one item at one size. This process is its client. */
export class Scene {
  readonly figures: Figure[] = [];

  constructor(
    readonly stage: Stage,
    readonly server: WeirServer,
    readonly weir: Weir,
    readonly settings: SceneSettings,
  ) {}

  /** Warms the service up with a worker of this process, so that an item chooses when its own arrives. */
  async warmUp(): Promise<void> {
    const worker = this.weir.worker({ workflows: [steps(3)] });
    await this.#warmingRuns();
    await worker.stop();
  }

  /** A cold worker would slow the small size most, and so flatter the ratio. */
  async startWarmWorker(): Promise<void> {
    await this.startWorker();
    await this.#warmingRuns();
  }

  async startWorker(address = this.server.env.WEIR_ADDRESS): Promise<void> {
    const env = { ...this.server.env, WEIR_ADDRESS: address };
    await this.stage.start("worker", node(require.resolve("../weir/worker.js")), env);
  }

  #warmingRuns(): Promise<void> {
    return times(WARMUP_RUNS / this.settings.shrink, async (n) =>
      strictEqual((await this.weir.execute(steps(3), { n })).n, n + 3),
    );
  }

  /** Dispatches runs, and returns their ids in order. */
  async dispatchAll(count: number, dispatch: (n: number) => ReturnType<Weir["dispatch"]>): Promise<string[]> {
    const ids: string[] = [];
    await times(count, async (n) => {
      const run = await dispatch(n);
      ok(run.created);
      ids[n] = run.id;
    });
    return ids;
  }

  /** Checks the number that each run ends with. */
  expectAll(ids: string[], expected: (index: number) => number): Promise<void> {
    return times(ids.length, async (index) =>
      strictEqual((await this.weir.run(ids[index] as string).result()).n, expected(index)),
    );
  }

  settle(): Promise<void> {
    return sleep(this.settings.settleSeconds * 1000);
  }

  /** Records how long the work takes, and its CPU time. */
  async timed(phase: string, work: () => Promise<unknown>): Promise<void> {
    const { result, cpuMs } = await this.stage.observe(`${this.settings.name}-${phase}`, () => timeMs(work));
    this.figures.push({ name: `${phase}, ms`, value: result, mostGrowth: MOST_GROWTH });
    for (const role of ROLES) {
      const value = cpuMs[role];
      if (value !== undefined) this.figures.push({ name: `${phase}, ${role} CPU ms`, value });
    }
  }

  /** Records what these processes use while nothing is asked of them. */
  async idle(roles: readonly Role[]): Promise<void> {
    const idleMs = this.settings.settleSeconds * 500;
    const { cpuMs } = await this.stage.observe(`${this.settings.name}-idle`, () => sleep(idleMs));
    for (const role of roles) {
      this.figures.push({ name: `idle, ${role} % of a core`, value: ((cpuMs[role] ?? NaN) * 100) / idleMs });
      if (role === "database") continue;
      const value = Math.max(...this.stage.pids(role).map((pid) => memoryMib(pid, "VmRSS")));
      this.figures.push({ name: `idle, ${role} RSS MiB`, value, most: MOST_PARKED_MIB });
    }
  }

  /** That of the largest replica. */
  serverMib(field: "VmRSS" | "VmHWM"): number {
    return Math.max(...this.stage.pids("server").map((pid) => memoryMib(pid, field)));
  }
}
