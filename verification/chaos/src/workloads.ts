import { type ForEachResult, handler, type Task } from "@weir/sdk";
import { deepStrictEqual as same } from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { AGENT_WORK } from "./agent-work.js";
import { CAPPED, PACED, TREE } from "./check/shared-limits.js";
import type { Client } from "./client.js";
import { REAL_WORK } from "./real-work.js";
import { ROUGH_WORK } from "./rough-work.js";
import { logHanded } from "./worker-log.js";
import { type Counter, define, LEASED, type Workload } from "./workload.js";

const ITEMS = [1, 2, 3, 4];

const add = handler("add", ({ count }: Counter, task) => ({ count: count + 1, stamp: logHanded(task) }));

const addSlowly = handler("add_slowly", async (state: Counter, task) => {
  const output = await add.run(state, task);
  if (task.attempt === 1) throw new Error("the first attempt always fails");
  await sleep(LEASED.leaseMs * 1.25, undefined, { signal: task.signal });
  return output;
});

const addForEver = handler({ name: "add_for_ever", costUnits: 3 }, async (state: Counter, task) => ({
  ...(await add.run(state, task)),
  _next_step: "again",
}));

const linger = handler("linger", async (_state: object, task) => {
  const output = { stamp: logHanded(task) };
  await sleep(200);
  return output;
});

const square = handler({ name: "square", costUnits: 2 }, (_state: object, task: Task<number>) => ({
  square: task.item ** 2,
  stamp: logHanded(task),
}));

/** Dispatches with a count of 0, does whatever else the run needs, and expects this count at its end. */
function countsTo(count: number, meanwhile?: (client: Client) => Promise<unknown>): Workload["drive"] {
  return async (client) => {
    await client.dispatch({ count: 0 });
    await meanwhile?.(client);
    same((await client.ends<Counter>()).count, count);
  };
}

async function endsWithSquares(client: Client): Promise<void> {
  const { squares } = await client.ends<{ squares: ForEachResult<{ square: number }> }>();
  same(
    squares.results.map(({ output }) => output.square),
    ITEMS.map((item) => item ** 2),
  );
}

/** Half of the runs are left alone for long enough to rest. */
function pause({ dice }: Client): Promise<void> {
  return sleep(dice.pick([0, 2000]));
}

export const WORKLOADS: readonly Workload[] = [
  ...REAL_WORK,
  ...ROUGH_WORK,
  ...AGENT_WORK,
  {
    weight: 190,
    workflow: define("executed").step(add, LEASED),
    drive: async (client) => same((await client.execute<Counter>({ count: 0 })).count, 1),
  },
  { weight: 12, workflow: define("one_step").step(add, LEASED), drive: countsTo(1) },
  {
    weight: 12,
    workflow: define("three_steps").step(add, LEASED).step(add, LEASED).step(add, LEASED),
    drive: countsTo(3),
  },
  { weight: 1, workflow: define("heartbeats").step(addSlowly, LEASED), drive: countsTo(1) },
  {
    weight: 2,
    workflow: define("watched").step(add, LEASED).delay(200).step(add, LEASED),
    drive: countsTo(2, (client) => client.watch()),
  },
  { weight: 3, workflow: define("short_delay").delay(300).step(add, LEASED), drive: countsTo(1) },
  { weight: 3, workflow: define("long_delay").delay(4000).step(add, LEASED), drive: countsTo(1) },
  {
    weight: 8,
    workflow: define("repeated_key").step(add, LEASED),
    async drive(client): Promise<void> {
      await Promise.all([1, 2, 3].map(() => client.dispatch({ count: 0 })));
      same((await client.ends<Counter>()).count, 1);
      same((await client.dispatch({ count: 0 })).created, false);
    },
  },
  {
    weight: 5,
    workflow: define("signals").waitForSignal("set").step(add, LEASED).waitForSignal("go").step(add, LEASED),
    drive: countsTo(12, async (client) => {
      await pause(client);
      await Promise.all([1, 2].map(() => client.signal("set", { count: 10 }, "first")));
      await client.signal("go", {}, "second");
    }),
  },
  {
    weight: 5,
    workflow: define<{ items: number[] }>("for_each")
      .budget({ maxCostUnits: 2 * ITEMS.length })
      .forEach("items", square, { ...LEASED, resultKey: "squares" }),
    async drive(client): Promise<void> {
      await client.dispatch({ items: ITEMS });
      await endsWithSquares(client);
    },
  },
  {
    weight: 3,
    workflow: define<{ items: Counter[] }>("quorum")
      .budget({ maxStartedWorkflows: 3 })
      .startWorkflows("items", define("child").step(add, LEASED), { group: "children" })
      .waitForWorkflowGroup("children", { quorum: 2, resultKey: "winners" }),
    async drive(client): Promise<void> {
      await client.dispatch({ items: [{ count: 1 }, { count: 1 }, { count: 1 }] });
      const { winners } = await client.ends<{ winners: Record<string, Counter> }>();
      const counts = Object.values(winners).map(({ count }) => count);
      same(counts, counts.length > 2 ? [2, 2, 2] : [2, 2]);
    },
  },
  {
    weight: 3,
    workflow: define("runaway")
      .budget({ maxCostUnits: 10 })
      .step(addForEver, { ...LEASED, name: "again", nextSteps: ["again"] }),
    async drive(client): Promise<void> {
      await client.dispatch({ count: 0 });
      same((await client.ends<Counter>("runFailed")).count, 3);
    },
  },
  {
    weight: 2,
    workflow: define<{ items: number[] }>("budget_raised")
      .budget({ maxCostUnits: 2 * ITEMS.length - 1 })
      .forEach("items", square, { ...LEASED, resultKey: "squares" }),
    async drive(client): Promise<void> {
      const run = await client.dispatch({ items: ITEMS });
      await client.ends("runFailed");
      await run.setBudget({ maxCostUnits: 2 * ITEMS.length });
      await run.retry();
      await endsWithSquares(client);
    },
  },
  {
    weight: 1,
    workflow: define("cancelled").step(add, LEASED).waitForSignal("never"),
    async drive(client): Promise<void> {
      const run = await client.dispatch({ count: 0 });
      await pause(client);
      await run.cancel();
      await client.ends("runCancelled");
    },
  },
  {
    weight: 2,
    workflow: define(CAPPED.name).step(linger, { ...LEASED, limitGroup: CAPPED.name }),
    drive: countsTo(0),
  },
  {
    weight: 0,
    turn: 100,
    workflow: define<{ items: number[] }>(PACED.name).forEach("items", linger, {
      ...LEASED,
      limitGroup: PACED.name,
      resultKey: "done",
    }),
    async drive(client): Promise<void> {
      await client.dispatch({ items: Array.from({ length: PACED.items }, (_, index) => index) });
      same((await client.ends<{ done: ForEachResult<object> }>()).done.succeeded, PACED.items);
    },
  },
  {
    weight: 0,
    turn: 1000,
    workflow: define<{ items: Counter[] }>(TREE.name)
      .budget({ maxTreeCostUnits: TREE.maxCostUnits })
      .startWorkflows("items", define("racer").step(add, LEASED)),
    async drive(client): Promise<void> {
      await client.dispatch({ items: Array.from({ length: TREE.descendants }, () => ({ count: 0 })) });
      await client.ends();
    },
  },
];
