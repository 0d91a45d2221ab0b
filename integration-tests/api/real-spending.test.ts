import { Code } from "@connectrpc/connect";
import { beforeAll, expect, test } from "@jest/globals";
import { type LeasedTask, RunStatus } from "@weir/sdk/proto";
import { ANY, AT_ONCE, forEach, range, signal, start, task, workflow } from "../support/definitions.js";
import { Driver, eventually, refusal } from "../support/driver.js";
import { type Service, startService } from "../support/service.js";

let first: Service;
let second: Service;
beforeAll(async () => {
  first = await startService();
  second = await first.replica();
});

const BRIEFLY = { wait: { nanos: 200_000_000 } };
const again = (fromStep: string) => ({ repeat: { fromStep, while: "true", maxIterations: 200 } });
const costOf = async (weir: Driver, run: { id: string }) =>
  Number((await weir.get(run)).budget!.usage!.costUnits);

/** Succeeds with one task at a time, the oldest first, until the run has ended. Returns how many there were. */
async function workOff(weir: Driver, run: { id: string }, handler: string, costUnits?: bigint) {
  const out: LeasedTask[] = [];
  for (let done = 0; ;) {
    out.push(...(await weir.poll(handler, { maxTasks: 1000, ...(out.length === 0 && BRIEFLY) })));
    const leased = out.shift();
    if (leased) await weir.complete(leased, {}, costUnits).then(() => done++);
    else if ((await weir.get(run)).endTime) return done;
  }
}

test("the losers of a race in a loop are paid for out of the budget", async () => {
  const weir = new Driver(first);
  const definition = workflow([forEach(ANY, { costUnits: 10 }), again("each")], {
    budget: { maxCostUnits: 200 },
  });
  const run = await weir.dispatch(definition, { items: range(5) });
  expect([10 * (await workOff(weir, run, "item")), await costOf(weir, run)]).toEqual([200, 200]);
});

test("a for-each that declares nothing overspends by its first sixteen items at most", async () => {
  const weir = new Driver(first);
  const run = await weir.dispatch(workflow([forEach()], { budget: { maxCostUnits: 1000 } }), {
    items: range(250),
  });
  expect([100 * (await workOff(weir, run, "item", 100n)), await costOf(weir, run)]).toEqual([1600, 1600]);
});

test.each([
  ["a child that loops on a free step", [task("a", { costUnits: 0 }), again("a")], 1, 500],
  ["children that declare nothing", [task("a")], 60, 1600],
])("%s cannot outspend the tree", async (_what, steps, children, spent) => {
  const weir = new Driver(first);
  const wait = { waitForWorkflows: { groupKey: "all" } };
  const definition = workflow([start(steps, { groupKey: "all" }), wait], {
    budget: { maxTreeCostUnits: 500 },
  });
  const run = await weir.dispatch(definition, { items: range(children) });
  const really = 100 * (await workOff(weir, run, "a", 100n));
  expect(really).toBeLessThanOrEqual(spent);
  expect((await weir.failure(run)).message).toContain("max_tree_cost_units is 500");
  await eventually(async () =>
    expect((await weir.get(run)).budget!.usage!.tree!.costUnits).toBe(BigInt(really)),
  );
});

test("what an attempt reports before it times out is charged, and leaves no room for another", async () => {
  const weir = new Driver(first);
  const step = task("a", { costUnits: 10, timeout: "0.3s", retry: AT_ONCE });
  const run = await weir.dispatch(workflow([step], { budget: { maxCostUnits: 10 } }));
  const { token } = await weir.lease("a");
  await weir.workers.heartbeat({ costs: [{ token, costUnits: 10n }] });
  expect([await workOff(weir, run, "a"), await costOf(weir, run)]).toEqual([0, 10]);
});

test("a cost that comes after the result and the run's end counts once, on any replica and in the tree", async () => {
  const weir = new Driver(first);
  const elsewhere = new Driver(second, "gRPC", weir.namespace);
  const definition = workflow([start([task("a"), task("b")]), signal("never")], {
    budget: { maxTreeCostUnits: 100 },
  });
  const root = await weir.dispatch(definition, { items: [1] });
  const { token, runId: id } = await weir.work("a", {}, 5n);
  await weir.work("b");
  await elsewhere.result({ id });

  const say = (on: Driver, costUnits: bigint) => on.workers.heartbeat({ costs: [{ token, costUnits }] });
  await say(weir, 5n);
  await Promise.all([say(weir, 12n), say(elsewhere, 12n), say(elsewhere, 7n)]);
  expect([await costOf(weir, { id }), await costOf(elsewhere, { id })]).toEqual([13, 13]);
  expect((await weir.events({ id })).at(-1)).toMatchObject({
    step: "a",
    kind: { case: "costReported", value: { attempt: 1, costUnits: 12n } },
  });
  await eventually(async () => expect((await weir.get(root)).budget!.usage!.tree!.costUnits).toBe(13n));
});

test("a cost needs a task's token, of its own namespace", async () => {
  const weir = new Driver(first);
  const run = await weir.dispatch(workflow([task("a")]));
  const { token } = await weir.lease("a");
  await new Driver(first).workers.heartbeat({ costs: [{ token, costUnits: 9n }] });
  const refused = await refusal(
    weir.workers.heartbeat({ costs: [{ token: "x", costUnits: 9n }] }),
    Code.InvalidArgument,
  );
  expect([refused.rawMessage, await weir.get(run)]).toMatchObject([
    expect.stringContaining("costs[0].token"),
    { status: RunStatus.RUNNING, budget: { usage: { costUnits: 0n } } },
  ]);
});
