import { beforeAll, describe, expect, test } from "@jest/globals";
import { eventually } from "../../integration-tests/support/driver.js";
import { type Service, startService, stubs } from "../../integration-tests/support/index.js";
import { type Client, EACH_DRIVER } from "./support/driver.js";
import { define, defineWith, historyOf, serve, start, stateOf } from "./support/workflows.js";

const ONCE = { lease: "1.5s", retry: { maxAttempts: 1 } };
const UNDONE = { compensation: { handler: "undo" } };

let service: Service;
beforeAll(async () => {
  service = await startService();
});

async function charged(value: string, costUnits: bigint): Promise<void> {
  await eventually(async () => {
    const { run } = await stubs(service).workflows.getRun({ run: { case: "runId", value } });
    expect(run?.budget?.usage?.costUnits).toBe(costUnits);
  });
}

describe.each(EACH_DRIVER)("%s", (_name, driver) => {
  let client: Client;
  beforeAll(async () => {
    client = await driver.connect(service.grpcAddress);
  });

  /** Starts a run and a worker, and waits for so many of its handlers to begin. */
  async function begin(
    workflow: string,
    count = 1,
    input = {},
  ): Promise<{ runId: string; stop: () => Promise<unknown>; taskIds: unknown[] }> {
    const runId = await start(client, workflow, input);
    const stop = await serve(client, workflow);
    const taskIds = (await driver.sees(count, "started", runId)).map(({ taskId }) => taskId);
    return { runId, stop, taskIds };
  }

  test("a cost outlasts the crash of its worker", async () => {
    const doomed = driver.another();
    const own = await doomed.connect(service.grpcAddress);
    const workflow = await define(service, { task: { handler: "hold", ...ONCE } });
    const runId = await start(client, workflow);
    await serve(own, workflow);
    await doomed.sees(1, "started", runId);
    await own("reportCost", { runId, units: 40 });
    await charged(runId, 40n);
    await doomed.kill();
    await expect(stateOf(client, runId)).rejects.toMatchObject({ reason: "task_failed" });
    await charged(runId, 40n);
  });

  test("costs count once, before a timeout, after it and after the late result", async () => {
    const workflow = await define(service, { task: { handler: "persist", timeout: "0.5s", ...ONCE } });
    const { runId, stop } = await begin(workflow);
    await client("reportCost", { runId, units: 10 });
    await expect(stateOf(client, runId)).rejects.toMatchObject({
      message: expect.stringContaining("timed out"),
    });
    await client("reportCost", { runId, units: 5 });
    await charged(runId, 15n);
    await client("release", { runId });
    await eventually(async () => {
      const kinds = (await historyOf(service, runId)).map(({ kind }) => kind);
      expect(kinds.at(-1)).toMatchObject({ case: "taskCompleted", value: { late: true, costUnits: 15n } });
    });
    await client("reportCost", { runId, units: 2 });
    await stop();
    await charged(runId, 17n);
  });

  test("a cost counts after its run has completed", async () => {
    const { runId, stop } = await begin(await define(service, { task: { handler: "hold" } }));
    await client("reportCost", { runId, units: 3 });
    await client("release", { runId });
    await stateOf(client, runId);
    await client("reportCost", { runId, units: 4 });
    await charged(runId, 7n);
    await stop();
  });

  test("a charge that succeeds after its run was cancelled is undone, with its result", async () => {
    const workflow = await define(service, { task: { handler: "persist", ...ONCE }, ...UNDONE });
    const { runId, stop, taskIds } = await begin(workflow);
    await client("cancel", { runId, reason: "changed my mind" });
    await driver.sees(1, "aborted", runId);
    // Only heartbeats keep the run waiting for longer than the lease.
    await stateOf(client, await start(client, await define(service, { delay: { duration: "2.5s" } })));
    expect(driver.seen("undone", runId)).toEqual([]);
    await client("release", { runId });
    await expect(stateOf(client, runId)).rejects.toMatchObject({ type: "run_cancelled" });
    const cause = { cause: "cancelled", reason: "changed my mind" };
    expect(await driver.sees(1, "undone", runId)).toMatchObject([
      { ...cause, outcomeKnown: true, resultKeys: ["held"], taskId: taskIds[0], taskIds },
    ]);
    await stop();
  });

  test("a charge that was cut off is undone, with its outcome unknown", async () => {
    const workflow = await define(service, { task: { handler: "hold", ...ONCE }, ...UNDONE });
    const { runId, stop, taskIds } = await begin(workflow);
    await client("cancel", { runId, reason: "" });
    await expect(stateOf(client, runId)).rejects.toMatchObject({ type: "run_cancelled" });
    expect(await driver.sees(1, "undone", runId)).toMatchObject([
      { outcomeKnown: false, resultKeys: [], taskId: taskIds[0] },
    ]);
    await stop();
  });

  test("the compensation of a for-each has the failure, and the id of each item's task", async () => {
    const steps = [
      { forEach: { itemsKey: "items", task: { handler: "hold" } }, ...UNDONE },
      { name: "ship", task: { handler: "fail" } },
    ];
    const workflow = await defineWith(service, { compensateOnFailure: true, steps });
    const { runId, stop, taskIds } = await begin(workflow, 3, {
      items: [1, 2, 3],
      message: "",
      permanent: true,
    });
    await client("release", { runId });
    const [undone] = await driver.sees(1, "undone", runId);
    expect(undone).toMatchObject({ cause: "failed", failedStep: "ship", outcomeKnown: true, taskId: "" });
    expect(undone?.taskIds?.toSorted()).toEqual(taskIds.toSorted());
    await stop();
  });

  test("a compensation of more than 4 MiB arrives whole", async () => {
    const steps = [
      { name: "copy", task: { handler: "echo" }, ...UNDONE },
      { waitForSignal: { name: "never" } },
    ];
    const name = await define(service, ...steps);
    const { workflows } = stubs(service);
    const { run } = await workflows.dispatch({
      target: { case: "workflow", value: { name } },
      initialState: { case: "inputJson", value: JSON.stringify({ n: 0, value: "x".repeat(1_500_000) }) },
    });
    const runId = run?.id ?? "";
    const stop = await serve(client, name);
    await eventually(async () => {
      expect((await workflows.getRun({ run: { case: "runId", value: runId } })).run?.wait).toBeDefined();
    });
    await client("cancel", { runId, reason: "" });
    expect(await driver.sees(1, "undone", runId)).toMatchObject([{ resultKeys: ["copy", "n"] }]);
    await stop();
  });
});
