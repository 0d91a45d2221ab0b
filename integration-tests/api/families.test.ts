import { beforeAll, expect, test } from "@jest/globals";
import { RunStatus } from "@weir/sdk/proto";
import { ANY, range, signal, start, task, workflow } from "../support/definitions.js";
import { byId, Driver, stateOf } from "../support/driver.js";
import { type Service, startService } from "../support/service.js";

let first: Service;
let second: Service;
beforeAll(async () => {
  first = await startService();
  second = await first.replica();
});

const perTicket = [start([signal("never")], { childKey: { prefix: "ticket:", field: "id" } })];
const tickets = (ids: (number | string)[]) => ({ items: ids.map((id) => ({ id })) });

test("a key that is held or repeated starts no run and costs no budget", async () => {
  const weir = new Driver(first);
  const held = await weir.dispatch(workflow([signal("never")]), {}, { idempotencyKey: "ticket:1" });
  const parent = await weir.outcome(perTicket, tickets([1, 2, "2"]), {
    budget: { maxStartedWorkflows: 1, maxTreeRuns: 2 },
  });
  const [one, two, again] = (await weir.result(parent)).started_workflow_ids;
  expect([one, again, parent.budget?.usage?.startedWorkflows]).toEqual([held.id, two, 1]);
  expect(await weir.get({ id: two })).toMatchObject({
    idempotencyKey: "ticket:2",
    stateJson: '{"id":2,"start_item_index":1}',
  });
});

test("parents that race for the same keys share the runs, and each run is charged once", async () => {
  const weir = new Driver(first);
  const drivers = [weir, weir, new Driver(second, "gRPC", weir.namespace)];
  const parents = await Promise.all(drivers.map((each) => each.outcome(perTicket, tickets(range(20)))));
  expect(new Set(parents.map((parent) => String(stateOf(parent).started_workflow_ids))).size).toBe(1);
  expect(parents.reduce((sum, { budget }) => sum + budget!.usage!.startedWorkflows, 0)).toBe(20);
});

test("cancel_remaining stops the losers that the run started, and no other run", async () => {
  const weir = new Driver(first);
  const outsider = await weir.dispatch(workflow([signal("never")]), {}, { idempotencyKey: "0" });
  const steps = [
    start([task("agent")], { groupKey: "g", childKey: {} }),
    { waitForWorkflows: { groupKey: "g", ...ANY, cancelRemaining: true } },
  ];
  await weir.dispatch(workflow(steps), { items: range(3) });
  const [winner, loser] = await weir.leaseMany("agent", 2);
  await weir.complete(winner!);
  expect((await weir.ended({ id: loser!.runId })).status).toBe(RunStatus.CANCELLED);
  expect((await weir.get(outsider)).status).toBe(RunStatus.WAITING_FOR_SIGNAL);
});

test("a cascade reaches grandchildren through runs that have completed", async () => {
  const weir = new Driver(first);
  const root = await weir.outcome([start([start([task("leaf")])])], { items: [{ items: range(2) }] });
  const leaves = await weir.leaseMany("leaf", 2);
  const { run } = await weir.workflows.cancelRun({ ...byId(root), cascade: true, reason: "enough" });
  expect(run?.status).toBe(RunStatus.COMPLETED);
  for (const { runId } of leaves)
    expect(await weir.ended({ id: runId })).toMatchObject({
      status: RunStatus.CANCELLED,
      cancelReason: "enough",
    });
});
