import { beforeAll, expect, test } from "@jest/globals";
import { Code } from "@connectrpc/connect";
import type { LeasedTask, Run } from "@weir/sdk/proto";
import { ANY, delay, range, signal, task, workflow } from "../support/definitions.js";
import { Driver, refusal } from "../support/driver.js";
import { startService } from "../support/index.js";
import { openDatabase } from "./helpers.js";

/** In each group, the first run is damaged. */
let groups: Record<"listed" | "delayed" | "queued" | "leased" | "waiters" | "dependencies", Run[]>;
let weir: Driver;
let leases: LeasedTask[];
let awaited: Run;

const healthy = (runs: Run[]) => runs.slice(1);

beforeAll(async () => {
  // Without the sweep, the delays are still pending when the damage is done.
  const service = await startService({ WEIR_SWEEP: "off" });
  const before = new Driver(service);
  async function group(name: string, step: Parameters<typeof workflow>[0][number], size = 3) {
    const definition = workflow([signal("begin"), step], { name });
    const runs = [await before.dispatch(definition)];
    runs.push(...(await Promise.all(range(size - 1).map(() => before.dispatch(definition)))));
    // This writes the commit that will be damaged.
    await before.signal(runs[0]!, "begin");
    await Promise.all(healthy(runs).map((run) => before.signal(run, "begin")));
    return runs;
  }
  awaited = await before.dispatch(workflow([signal("end")]));
  groups = {
    listed: await group("listed", signal("end")),
    queued: await group("queued", task("queued")),
    leased: await group("leased", task("leased", { lease: "600s" })),
    waiters: await group("waiters", { waitForWorkflow: { runId: awaited.id } }, 80),
    dependencies: await group("dependencies", signal("end")),
    delayed: await group("delayed", delay("5s")),
  };
  leases = await before.leaseMany("leased", 3);
  await service.stop();

  const journal = openDatabase(service.env.WEIR_MONGODB_DATABASE).collection<{ _id: string }>("commits");
  for (const [run] of Object.values(groups)) {
    const damaged = await journal.updateMany(
      { _id: { $regex: `^${run!.id}:` } },
      { $set: { body: "[1,2," } },
    );
    expect(damaged.modifiedCount).toBeGreaterThan(0);
  }
  weir = new Driver(await service.replica({ WEIR_SWEEP: "on" }), "gRPC", before.namespace);
});

test("a damaged run is DATA_LOSS by its id, and a list shows the others", async () => {
  const [damaged] = groups.listed;
  expect((await refusal(weir.get(damaged!), Code.DataLoss)).message).toContain(damaged!.id);
  const { runs } = await weir.workflows.listRuns({ workflowName: "listed" });
  expect(runs.map(({ id }) => id).sort()).toEqual(
    healthy(groups.listed)
      .map(({ id }) => id)
      .sort(),
  );
});

test("the sweep wakes the runs that fall due with it", async () => {
  for (const run of healthy(groups.delayed)) expect(await weir.result(run)).toEqual({});
});

test("the tasks queued behind its own are handed out", async () => {
  const tasks = await weir.leaseMany("queued", 2);
  expect(tasks.map(({ runId }) => runId).sort()).toEqual(
    healthy(groups.queued)
      .map(({ id }) => id)
      .sort(),
  );
});

test("the other heartbeats and results of a worker's batch are taken", async () => {
  const staleTokens = leases.filter(({ runId }) => runId === groups.leased[0]!.id).map(({ token }) => token);
  expect(await weir.workers.heartbeat({ tokens: leases.map(({ token }) => token) })).toMatchObject({
    staleTokens,
  });
  const results = leases.map(({ token }) => ({
    token,
    outcome: { case: "outputJson" as const, value: '{"a":1}' },
  }));
  expect(await weir.workers.reportTasks({ results })).toMatchObject({ staleTokens });
  for (const run of healthy(groups.leased)) expect(await weir.result(run)).toEqual({ a: 1 });
});

test("the runs that wait for the same run as it does are woken", async () => {
  await weir.signal(awaited, "end", { a: 1 });
  for (const run of healthy(groups.waiters)) expect(await weir.result(run)).toEqual({ a: 1 });
});

test("a wait for any of it and others is met by another", async () => {
  await weir.signal(groups.dependencies[1]!, "end", { a: 1 });
  const ids = groups.dependencies.map(({ id }) => id);
  const waiter = await weir.dispatch(workflow([{ waitForWorkflows: { stateKey: "ids", ...ANY } }]), { ids });
  expect(await weir.result(waiter)).toEqual({ ids, a: 1 });
});
