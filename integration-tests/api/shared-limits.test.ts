import { fromJson, type JsonObject } from "@bufbuild/protobuf";
import { createClient } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-node";
import { beforeAll, expect, test } from "@jest/globals";
import { AdminService, FailureReason, LimitSchema } from "@weir/sdk/proto";
import { ANY, forEach, range, task, workflow } from "../support/definitions.js";
import { Driver, eventually, stateOf } from "../support/driver.js";
import { type Service, startService } from "../support/service.js";

let first: Service;
let second: Service;
beforeAll(async () => {
  first = await startService();
  second = await first.replica();
});

const QUEUE = { scope: { queue: "default" } };
const BRIEFLY = { wait: { nanos: 400_000_000 } };

async function limitedBy(limit: JsonObject) {
  const weir = new Driver(first);
  const options = { headers: { "weir-namespace": weir.namespace } };
  const admin = (service: Service) =>
    createClient(AdminService, createConnectTransport({ baseUrl: service.httpUrl, httpVersion: "1.1" }));
  const set = (fields: JsonObject) =>
    admin(first).setLimit({ limit: fromJson(LimitSchema, fields) }, options);
  const remove = () => admin(first).deleteLimit({ scope: fromJson(LimitSchema, limit).scope }, options);
  const list = async () => (await admin(second).listLimits({}, options)).limits;
  await set(limit);
  await eventually(async () => expect(await list()).toHaveLength(1));
  return { weir, set, remove, list };
}

test("a cap on tasks holds across two replicas, and nothing stays held", async () => {
  const { weir, list } = await limitedBy({ ...QUEUE, maxTasks: 3 });
  const other = new Driver(second, "gRPC", weir.namespace);
  const runs = await Promise.all(
    range(12).map((n) => (n % 2 ? weir : other).dispatch(workflow([task("a")]))),
  );
  for (let left = runs.length; left > 0; left -= 3) {
    const held = (await Promise.all([weir.lease("a"), other.leaseMany("a", 2)])).flat();
    expect(await Promise.all([weir.poll("a", BRIEFLY), other.poll("a", BRIEFLY)])).toEqual([[], []]);
    for (const leased of held) await other.complete(leased);
  }
  await eventually(async () => expect(await list()).toMatchObject([{ heldTasks: 0, waitingRuns: 0 }]));
});

test("a cap on cost admits what fits, and fails a task that never could", async () => {
  const { weir, list } = await limitedBy({ scope: { group: "llm" }, maxCostUnits: 10 });
  const run = await weir.dispatch(workflow([forEach({}, { limitGroup: "llm", costUnits: 4 })]), {
    items: range(3),
  });
  const [one] = await weir.leaseMany("item", 2);
  expect(await weir.poll("item", BRIEFLY)).toEqual([]);
  expect((await weir.get(run)).tasks?.heldBackBy).toBe('group "llm"');
  expect(await list()).toMatchObject([{ heldTasks: 2, heldCostUnits: 8n, waitingRuns: 1 }]);
  await weir.complete(one!);
  await weir.work("item");

  const huge = await weir.dispatch(workflow([task("huge", { limitGroup: "llm", costUnits: 11 })]));
  expect(await weir.poll("huge", BRIEFLY)).toEqual([]);
  expect((await weir.failure(huge)).reason).toBe(FailureReason.BUDGET_EXCEEDED);
});

test("a rate spreads leases out", async () => {
  const { weir } = await limitedBy({ ...QUEUE, maxTasksPerSecond: 4 });
  await weir.dispatch(workflow([forEach()]), { items: range(5) });
  const fromMs = Date.now();
  await weir.leaseMany("item", 5);
  expect(Date.now() - fromMs).toBeGreaterThanOrEqual(750);
});

test("a group's limit applies to each customer apart, and one customer may have its own", async () => {
  const { weir, set } = await limitedBy({ scope: { group: "api" }, maxTasks: 1 });
  await set({ scope: { group: "api", value: "7" }, maxTasks: 2 });
  const definition = workflow([task("call", { limitGroup: "api", limitGroupKey: "customer" })]);
  for (const customer of ["a", "a", "b", 7, 7, 7]) await weir.dispatch(definition, { customer });
  const leased = await weir.leaseMany("call", 4);
  expect(leased.map((each) => stateOf(each).customer).sort()).toEqual([7, 7, "a", "b"]);
  expect(await weir.poll("call", BRIEFLY)).toEqual([]);
});

test("a limit is raised and deleted while runs wait for it", async () => {
  const { weir, set, remove } = await limitedBy({ ...QUEUE, maxTasks: 0 });
  await weir.dispatch(workflow([forEach()]), { items: range(4) });
  expect(await weir.poll("item", BRIEFLY)).toEqual([]);
  await set({ ...QUEUE, maxTasks: 1 });
  await weir.lease("item");
  expect(await weir.poll("item", BRIEFLY)).toEqual([]);
  await remove();
  expect(await weir.leaseMany("item", 3)).toHaveLength(3);
});

test("a waiting parent holds no slot, and a lost lease gives its slot back", async () => {
  const { weir } = await limitedBy({ ...QUEUE, maxTasks: 1 });
  const definition = {
    name: "child",
    steps: [task("child", { lease: "1s", retry: { initialBackoff: "0s" } })],
  };
  const run = await weir.dispatch(workflow([task("plan"), { runWorkflow: { definition } }]));
  await weir.work("plan");
  await weir.lease("child");
  expect((await weir.work("child", { v: 1 })).attempt).toBe(2);
  expect(await weir.result(run)).toEqual({ v: 1 });
});

test("a revoked attempt keeps its permit until it reports", async () => {
  const { weir, list } = await limitedBy({ ...QUEUE, maxTasks: 5 });
  const again = { repeat: { fromStep: "each", while: "true", maxIterations: 100 } };
  await weir.dispatch(workflow([forEach(ANY), again]), { items: range(5) });
  const [winner, loser] = await weir.leaseMany("item", 5);
  await weir.complete(winner!);
  await weir.lease("item");
  expect([await weir.poll("item", BRIEFLY), await list()]).toMatchObject([[], [{ heldTasks: 5 }]]);
  await weir.complete(loser!);
  await weir.lease("item");
});

test.each([[{ maxTasks: 0 }], [{ maxTasksPerSecond: 0.01 }]])(
  "tasks that a queue holds back with %j leave their group's permits to other queues",
  async (caps) => {
    const { weir, set } = await limitedBy({ scope: { group: "llm" }, maxTasks: 3 });
    await set({ scope: { queue: "slow" }, ...caps });
    const on = (queue: string) => workflow([task("a", { queue, limitGroup: "llm" })]);
    const held = await Promise.all(range(20).map(() => weir.dispatch(on("slow"))));
    await eventually(async () => {
      await weir.poll("a", { queue: "slow", ...BRIEFLY });
      const runs = await Promise.all(held.map((run) => weir.get(run)));
      expect(runs.filter(({ tasks }) => !tasks!.heldBackBy && !tasks!.leasedCount)).toEqual([]);
    });
    await Promise.all(range(2).map(() => weir.dispatch(on("default"))));
    await weir.leaseMany("a", 2);
  },
);
