import { expect, test } from "@jest/globals";
import { Code, ConnectError } from "@connectrpc/connect";
import { type LeasedTask } from "@weir/sdk/proto";
import { AT_ONCE, delay, forEach, range, signal, start, task, workflow } from "./support/definitions.js";
import { Driver, stateOf } from "./support/driver.js";
import { afterFile, startService } from "./support/index.js";
import { setTimeout as sleep } from "node:timers/promises";

const RUNS = 30;
const ITEMS = [1, 2, 3];
const KILL_AFTER_TASKS = [20, 110, 200];

// Each kill may cost a task an attempt and a lease.
const patient = { lease: "1s", retry: { ...AT_ONCE, maxAttempts: 100 } };
const definition = workflow([
  task("count", patient),
  forEach({}, patient),
  start([task("child", patient)], { groupKey: "children" }),
  { waitForWorkflows: { groupKey: "children", resultKey: "children" } },
  delay("0.1s"),
  signal("approved"),
  { name: "again", task: { handler: "count", ...patient } },
]);

const handlers: Record<string, (leased: LeasedTask) => object> = {
  count: (leased) => ({ count: stateOf(leased).count + 1 }),
  item: (leased) => ({ square: Number(leased.itemJson) ** 2 }),
  child: (leased) => ({ double: stateOf(leased).item * 2 }),
};

/** Repeats a call for as long as the service is down or the connection is lost. */
async function persistently<T>(call: () => Promise<T>) {
  for (;;) {
    try {
      return await call();
    } catch (error) {
      // Only an error that arose on this side of the connection has a cause.
      const { code, cause } = ConnectError.from(error);
      if (code !== Code.Unavailable && cause === undefined) throw error;
      await sleep(25);
    }
  }
}

test("after kill -9 in the middle of many runs, every one finishes with the right state", async () => {
  const service = await startService();
  const weir = new Driver(service, "Connect JSON");
  let tasksSeen = 0;
  let kills = 0;
  let finished = false;
  afterFile(() => (finished = true));

  async function work() {
    const request = {
      handlers: Object.keys(handlers).map((name) => ({ name })),
      maxTasks: 4,
      wait: { nanos: 200_000_000 },
    };
    while (!finished) {
      for (const leased of (await persistently(() => weir.workers.pollTasks(request))).tasks) {
        const reported = persistently(() => weir.complete(leased, handlers[leased.handler]!(leased)));
        if (KILL_AFTER_TASKS.includes(++tasksSeen)) {
          await service.kill();
          kills++;
          await service.start();
        }
        await reported;
      }
    }
  }

  async function runToEnd(n: number) {
    const run = await persistently(() =>
      weir.dispatch(definition, { count: n, items: ITEMS }, { idempotencyKey: `run ${n}` }),
    );
    await persistently(() => weir.signal(run, "approved", { approved: n }, { signalId: "once" }));
    await persistently(() => weir.events(run));
    return run;
  }

  const [runs] = await Promise.all([
    Promise.all(range(RUNS).map(runToEnd)).finally(() => (finished = true)),
    work(),
    work(),
  ]);
  expect(kills).toBe(KILL_AFTER_TASKS.length);

  for (const [n, run] of runs.entries()) {
    const state = await weir.result(run);
    expect(state).toMatchObject({ count: n + 2, approved: n });
    expect(state.each_results.results).toEqual(
      ITEMS.map((item, index) => ({ index, output: { square: item ** 2 } })),
    );
    expect(state.started_workflow_ids.map((id: string) => state.children[id].double)).toEqual([2, 4, 6]);
    // A task whose lease was lost in a kill is charged again if its result comes late.
    const late = (await weir.eventsOf(run, "taskCompleted")).filter(
      (event) => (event as { late: boolean }).late,
    );
    expect(await weir.get(run)).toMatchObject({
      pendingSignals: [],
      budget: { usage: { transitions: 7, costUnits: BigInt(5 + late.length), startedWorkflows: 3 } },
    });
  }
  expect((await weir.workflows.listRuns({ pageSize: 500 })).runs).toHaveLength(RUNS * (1 + ITEMS.length));
}, 120_000);
