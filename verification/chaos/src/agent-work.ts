import { BudgetExceededError, handler, type RunHandle } from "@weir/sdk";
import { deepStrictEqual as same } from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { SPENDERS } from "./check/deeds.js";
import { logDeed, logHanded } from "./worker-log.js";
import { define, LEASED, type Workload } from "./workload.js";

// A handler that pays for its steps, streams, and waits in every way, until its budget is gone.

const { each, limit } = SPENDERS.agent;
const helper = define("helper").delay(100);

const agent = handler("agent", async (_state: object, task) => {
  logHanded(task);
  const said: string[] = [];
  const say = async (): Promise<void> => {
    const turn = `turn ${said.length}`;
    const call = async (): Promise<string> => {
      logDeed("spent", task);
      task.stream.write(`${turn} begins`);
      await sleep(300);
      task.stream.write(`${turn} ends`);
      return turn;
    };
    said.push(await task.step("model", call, { costUnits: each }));
  };
  const waits = [
    () => task.sleep(1500),
    () => task.waitForSignal("go"),
    () => task.runWorkflow(helper, { count: 0 }),
    () => task.ask("more"),
  ];
  for (const wait of waits) {
    await say().catch(outOfMoney);
    await wait();
  }
  while (await say().then(() => true, outOfMoney));
  return { said };
});

function outOfMoney(error: unknown): false {
  if (error instanceof BudgetExceededError) return false;
  throw error;
}

async function shownBy(run: RunHandle<unknown>): Promise<unknown[]> {
  let shown: { part: number; chunk?: unknown }[] = [];
  for await (const item of run.stream())
    shown = item.retracted ? shown.filter(({ part }) => part !== item.part) : [...shown, item];
  return shown.map(({ chunk }) => chunk);
}

async function approve(run: RunHandle<unknown>): Promise<void> {
  for await (const { wait } of run.watch()) if (wait?.visitId) return void (await run.approve());
}

export const AGENT_WORK: readonly Workload[] = [
  {
    weight: 2,
    workflow: define("agent").budget({ maxCostUnits: limit }).step(agent, LEASED),
    async drive(client): Promise<void> {
      const run = await client.dispatch({ count: 0 });
      const [live] = await Promise.all([shownBy(run), client.signal("go", {}, "go"), approve(run)]);
      const { said } = await client.ends<{ said: string[] }>();
      const expected = said.flatMap((turn) => [`${turn} begins`, `${turn} ends`]);
      same([live, await shownBy(run)], [expected, expected]);
    },
  },
];
