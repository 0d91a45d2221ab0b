import { setTimeout as sleep } from "node:timers/promises";
import { handler, type Task } from "@weir/sdk";
import { SPENDERS } from "./check/deeds.js";
import type { Client } from "./client.js";
import { logDeed, logHanded } from "./worker-log.js";
import { define, LEASED, type Workload } from "./workload.js";

// Handlers that take time, cost money and do not stop when they are told to.

function pay(task: Task, units: number): void {
  logHanded(task);
  logDeed("spent", task);
  task.reportCost(units);
}

/** Every item succeeds, the later ones after the first has won. */
const compete = handler(
  { name: "compete", costUnits: SPENDERS.losers.each },
  async (_state: object, task) => {
    await sleep(50 + 200 * task.itemIndex);
    pay(task, SPENDERS.losers.each);
  },
);

const surprise = handler("surprise", async (_state: object, task) => {
  pay(task, SPENDERS.undeclared.each);
  await sleep(200);
});

const overrun = handler(
  { name: "overrun", costUnits: SPENDERS.timeouts.each },
  async (_state: object, task) => {
    pay(task, SPENDERS.timeouts.each);
    await sleep(1000);
  },
);

const charge = handler("charge", async (_state: object, task) => {
  logHanded(task);
  await sleep(400 + 300 * task.itemIndex);
  logDeed("charged", task);
  await sleep(300, undefined, { signal: task.signal });
});

const refund = handler("refund", (_state: object, task) => {
  logHanded(task);
  if (task.attempt === 1) throw new Error("the provider is down");
  for (const taskId of task.undo?.taskIds ?? []) logDeed("refunded", task, taskId);
});

interface Batch {
  items: number[];
}

function runsOutOfMoney(count: number): Workload["drive"] {
  return async (client) => {
    await client.dispatch({ items: Array.from({ length: count }, (_, index) => index) });
    await client.ends("runFailed");
  };
}

async function isCancelled(client: Client): Promise<void> {
  const run = await client.dispatch({ items: [0, 1, 2] });
  await sleep(client.dice.pick([200, 600, 1000, 1500, 2500]));
  await run.cancel();
  await client.ends("runCancelled");
}

export const REAL_WORK: readonly Workload[] = [
  {
    weight: 1,
    workflow: define<Batch>("losers")
      .budget({ maxCostUnits: SPENDERS.losers.limit })
      .forEach("items", compete, { ...LEASED, mode: "any" })
      .repeat("compete", { while: "true", maxIterations: 100 }),
    drive: runsOutOfMoney(3),
  },
  {
    weight: 1,
    workflow: define<Batch>("undeclared")
      .budget({ maxCostUnits: SPENDERS.undeclared.limit })
      .forEach("items", surprise, LEASED),
    drive: runsOutOfMoney(40),
  },
  {
    weight: 1,
    workflow: define<Batch>("timeouts")
      .budget({ maxCostUnits: SPENDERS.timeouts.limit })
      .step(overrun, { ...LEASED, timeoutMs: 500 })
      .step(overrun, LEASED),
    drive: runsOutOfMoney(0),
  },
  {
    weight: 2,
    workflow: define<Batch>("saga")
      .step(charge, { ...LEASED, compensation: { handler: refund, ...LEASED } })
      .forEach("items", charge, {
        name: "charge_each",
        ...LEASED,
        compensation: { handler: refund, ...LEASED },
      })
      .waitForSignal("never"),
    drive: isCancelled,
  },
];
