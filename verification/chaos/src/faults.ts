import { setTimeout as sleep } from "node:timers/promises";
import { type Long, MongoError } from "mongodb";
import type { Dice } from "./dice.js";
import { DATABASE, type System } from "./system.js";
import { until } from "./until.js";

/** How soon the runs that a replica's death caught must move again. */
export const RECOVERY_TARGET_MS = 10_000;
const CAPPED_POSITION_LOST = 136;

export interface Scene {
  readonly system: System;
  readonly dice: Dice;
  readonly outageMs: number;
  /** When each replica died whose runs' recovery is timed. */
  readonly deathsMs: number[];
}

export interface Fault {
  readonly name: string;
  readonly weight: number;
  /** Faults with different targets may overlap. One without a target happens alone. */
  readonly target?: "replicas" | "workers" | "database";
  /** Roughly, for pacing the load. */
  readonly takesMs: number;
  /** Resolves once whatever it broke is back. */
  inflict(scene: Scene): Promise<unknown>;
}

/** It happens once in every schedule. */
export const OUTAGE: Fault = {
  name: "kill every MongoDB member",
  weight: 0,
  takesMs: 15_000,
  async inflict({ system, outageMs }): Promise<void> {
    await Promise.all(system.database.members.map((member) => member.restart(outageMs)));
    await system.primary();
  },
};

export const FAULTS: readonly Fault[] = [
  {
    name: "kill a replica",
    weight: 3,
    takesMs: RECOVERY_TARGET_MS,
    async inflict({ system, dice, deathsMs }): Promise<void> {
      const replica = dice.pick(system.replicas);
      deathsMs.push(Date.now());
      await Promise.all([replica.restart(dice.between(0, 7000)), sleep(RECOVERY_TARGET_MS)]);
    },
  },
  {
    name: "kill every replica",
    weight: 1,
    target: "replicas",
    takesMs: 4000,
    inflict: ({ system }) => Promise.all(system.replicas.map((replica) => replica.restart(0))),
  },
  {
    name: "restart a replica with SIGTERM",
    weight: 1,
    target: "replicas",
    takesMs: 4000,
    inflict: ({ system, dice }) => dice.pick(system.replicas).restart(0, "SIGTERM"),
  },
  {
    name: "freeze a replica",
    weight: 3,
    target: "replicas",
    takesMs: 6000,
    inflict: ({ system, dice }) => dice.pick(system.replicas).freeze(dice.between(2000, 10_000)),
  },
  {
    name: "kill a worker",
    weight: 3,
    target: "workers",
    takesMs: 1000,
    inflict: ({ system, dice }) => dice.pick(system.workers).restart(dice.between(0, 2000)),
  },
  {
    name: "freeze a worker",
    weight: 3,
    target: "workers",
    takesMs: 5000,
    inflict: ({ system, dice }) => dice.pick(system.workers).freeze(dice.between(2000, 8000)),
  },
  onPrimary("step down the primary", 3, 3000, ({ system }) =>
    // Forced, so that writes which no secondary has yet may be rolled back.
    system.admin({ replSetStepDown: 2, secondaryCatchUpPeriodSecs: 0, force: true }),
  ),
  onPrimary("kill the primary", 2, 12_000, async ({ system, dice }) =>
    (await system.primary()).restart(dice.between(0, 5000)),
  ),
  onPrimary("freeze the primary", 1, 10_000, async ({ system, dice }) =>
    (await system.primary()).freeze(dice.between(6000, 10_000)),
  ),
  onPrimary("kill the cursors on the notices", 2, 500, async ({ system }) => {
    if (!(await until(() => killNoticeCursors(system), 30_000))) throw new Error("No cursor was open");
  }),
  onPrimary("lose the place in the notices", 2, 3000, async ({ system, dice }) => {
    const data = {
      failCommands: ["getMore"],
      appName: "weir",
      errorCode: CAPPED_POSITION_LOST,
    };
    // Straight to the member, which must be the one that is told to stop even if it has been deposed.
    const member = system.direct(await system.primary());
    await member.db("admin").command({ configureFailPoint: "failCommand", mode: "alwaysOn", data });
    await sleep(dice.between(2000, 4000));
    await member.db("admin").command({ configureFailPoint: "failCommand", mode: "off" });
    await member.close();
  }),
];

function onPrimary(name: string, weight: number, takesMs: number, inflict: Fault["inflict"]): Fault {
  return {
    name,
    weight,
    takesMs,
    target: "database",
    async inflict(scene): Promise<void> {
      await scene.system.primary();
      await inflict(scene);
      await scene.system.primary();
    },
  };
}

async function killNoticeCursors({ mongo }: System): Promise<boolean> {
  try {
    const open = await mongo
      .db("admin")
      .aggregate<{ cursor: { cursorId: Long } }>(
        [
          { $currentOp: { idleCursors: true } },
          { $match: { ns: `${DATABASE}.notice_log`, "cursor.tailable": true } },
        ],
        { promoteLongs: false },
      )
      .toArray();
    const cursors = open.map(({ cursor }) => cursor.cursorId);
    if (cursors.length === 0) return false;
    return (
      (await mongo.db(DATABASE).command({ killCursors: "notice_log", cursors })).cursorsKilled.length > 0
    );
  } catch (error) {
    if (error instanceof MongoError) return false;
    throw error;
  }
}
