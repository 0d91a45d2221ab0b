import { beforeAll, expect, test } from "@jest/globals";
import { FailureReason, RunStatus } from "@weir/sdk/proto";
import { delay, range, signal, start, task, workflow } from "../support/definitions.js";
import { byId, byName, Driver, eventually, stateOf } from "../support/driver.js";
import { type Service, startService } from "../support/service.js";

let first: Service;
let second: Service;
beforeAll(async () => {
  first = await startService();
  second = await first.replica();
});

const usageOf = async (weir: Driver, run: { id: string }) => (await weir.get(run)).budget!.usage!.tree;
const childrenOf = async (weir: Driver, run: { id: string }) =>
  (stateOf(await weir.until(run, RunStatus.WAITING_FOR_SIGNAL)).started_workflow_ids as string[]).map(
    (id) => ({ id }),
  );

test("a child that the tree cannot pay for fails, and goes on once the root's limit is raised", async () => {
  const weir = new Driver(first);
  const steps = [start([task("agent", { costUnits: 4 })]), signal("never")];
  const root = await weir.dispatch(workflow(steps, { budget: { maxTreeCostUnits: 11 } }), {
    items: range(3),
  });
  const children = await childrenOf(weir, root);
  const leased = await weir.leaseMany("agent", 2);
  expect(await usageOf(weir, root)).toMatchObject({ costUnits: 0n, reservedCostUnits: 8n, runs: 4 });
  const last = children.find(({ id }) => !leased.some(({ runId }) => runId === id))!;
  await eventually(async () => {
    expect(await weir.poll("agent")).toEqual([]);
    expect((await weir.get(last)).tasks?.heldBackBy).toBe("the tree's budget");
  });
  for (const each of leased) await weir.complete(each);
  expect(await weir.failure(last)).toMatchObject({
    reason: FailureReason.BUDGET_EXCEEDED,
    budget: { limitName: "max_tree_cost_units", limit: 11n, needed: 12n },
  });

  await weir.workflows.setBudget({ ...byId(root), budget: { maxTreeCostUnits: 12n } });
  await weir.workflows.retryRun(byId(last));
  await weir.work("agent");
  await eventually(async () =>
    expect(await usageOf(weir, root)).toMatchObject({ costUnits: 12n, reservedCostUnits: 0n }),
  );
});

test("descendants that race on two replicas spend the whole budget and no more", async () => {
  const weir = new Driver(first);
  const steps = [start([task("agent")]), signal("never")];
  const root = await weir.dispatch(workflow(steps, { budget: { maxTreeCostUnits: 20 } }), {
    items: range(40),
  });
  const children = await childrenOf(weir, root);
  let worked = 0;
  let over = false;
  const workers = [weir, new Driver(second, "gRPC", weir.namespace)].map(async (replica) => {
    while (!over) {
      const tasks = await replica.poll("agent", { maxTasks: 5, wait: { nanos: 300_000_000 } });
      worked += tasks.length;
      await Promise.all(tasks.map((leased) => replica.complete(leased)));
    }
  });
  const ends = await Promise.all(children.map((child) => weir.ended(child)));
  over = true;
  await Promise.all(workers);
  const count = (wanted: RunStatus) => ends.filter(({ status }) => status === wanted).length;
  expect([worked, count(RunStatus.COMPLETED), count(RunStatus.FAILED)]).toEqual([20, 20, 20]);
});

test.each([
  { outer: 10, inner: 3, limit: 3n },
  { outer: 4, inner: 10, limit: 4n },
])("of nested limits on runs, the tighter one refuses a batch: %o", async ({ outer, inner, limit }) => {
  const weir = new Driver(first);
  const definition = { name: "middle", budget: { maxTreeRuns: inner }, steps: [start([delay("0s")])] };
  const steps = [start([], { definition }), signal("never")];
  const root = await weir.dispatch(workflow(steps, { budget: { maxTreeRuns: outer } }), {
    items: [{ items: range(3) }],
  });
  const [middle] = await childrenOf(weir, root);
  expect((await weir.failure(middle!)).budget).toMatchObject({
    limitName: "max_tree_runs",
    limit,
    needed: limit + 1n,
  });
  expect((await usageOf(weir, root))?.runs).toBe(2);
});

test("a workflow that keeps starting itself twice over stops at its tree's limit", async () => {
  const weir = new Driver(first);
  const twice = { startWorkflows: { itemsKey: "items", workflow: { name: "test" } } };
  await weir.workflows.registerWorkflow({ definition: workflow([twice]) });
  let state = {};
  for (let depth = 0; depth < 9; depth++) state = { items: [state, state] };
  const { run } = await weir.workflows.dispatch({
    ...byName("test"),
    initialState: { case: "inputJson", value: JSON.stringify(state) },
    budget: { maxTreeRuns: 16 },
  });
  const tree = [{ id: run!.id }];
  const limits = new Set();
  for (const member of tree) {
    const ended = await weir.ended(member);
    if (ended.failure) limits.add(ended.failure.budget?.limitName);
    else tree.push(...stateOf(ended).started_workflow_ids.map((id: string) => ({ id })));
  }
  expect([tree.length, [...limits]]).toEqual([15, ["max_tree_runs"]]);
});
