// What a worker must do for handlers that block, crash, hang or outlast it.
import { beforeAll, describe, expect, test } from "@jest/globals";
import { eventually } from "../../integration-tests/support/driver.js";
import { type Service, startService, stubs } from "../../integration-tests/support/index.js";
import { type Client, EACH_DRIVER } from "./support/driver.js";
import { define, defineWith, historyOf, serve, start, stateOf } from "./support/workflows.js";

const range = (count: number): number[] => Array.from({ length: count }, (_, index) => index);

let service: Service;
beforeAll(async () => {
  service = await startService();
});

async function eventsOf(kind: string, ...runIds: string[]): Promise<unknown[]> {
  const histories = await Promise.all(runIds.map((runId) => historyOf(service, runId)));
  return histories.flat().flatMap((event) => (event.kind.case === kind ? [event.kind.value] : []));
}

describe.each(EACH_DRIVER)("%s", (_name, driver) => {
  let client: Client;
  beforeAll(async () => {
    client = await driver.connect(service.grpcAddress);
  });

  test("a handler hears of a cancellation on another replica without a heartbeat", async () => {
    const elsewhere = await driver.connect((await service.replica()).grpcAddress);
    const workflow = await define(service, { task: { handler: "hold", lease: "3600s" } });
    const stop = await serve(client, workflow);
    const runId = await start(client, workflow);
    await driver.sees(1, "started", runId);
    await elsewhere("cancel", { runId, reason: "" });
    await driver.sees(1, "aborted", runId);
    await stop();
  });

  test("a burst is spread over idle workers", async () => {
    const workflow = await define(service, { task: { handler: "hold" } });
    const stops = await Promise.all(range(3).map(() => serve(client, workflow, 256)));
    await eventually(async () => {
      const { workers } = await stubs(service).monitor.listWorkers({});
      expect(workers.filter(({ queue }) => queue === workflow)).toHaveLength(3);
    });
    const runIds = await Promise.all(range(60).map(() => start(client, workflow)));
    await driver.sees(60, "started", ...runIds);
    const ids = (await eventsOf("taskLeased", ...runIds)).map(
      (lease) => (lease as { workerId: string }).workerId,
    );
    expect(new Set(ids).size).toBe(3);
    for (const id of ids) expect(ids.filter((each) => each === id).length).toBeGreaterThanOrEqual(8);
    await Promise.all(stops.map((stop) => stop(0)));
  });

  test("a queue of handlers that block for many leases together loses none", async () => {
    const workflow = await define(service, { task: { handler: "block", lease: "2s" } });
    const runIds = await Promise.all(range(40).map(() => start(client, workflow, { ms: 150 })));
    const stop = await serve(client, workflow, 256);
    for (const runId of runIds) await stateOf(client, runId);
    expect(await eventsOf("taskFailed", ...runIds)).toEqual([]);
    await stop();
  });

  test("nor does one handler that blocks for longer than its lease", async () => {
    const workflow = await define(service, {
      task: { handler: "block", lease: "2s", retry: { maxAttempts: 1 } },
    });
    const stop = await serve(client, workflow);
    expect(await stateOf(client, await start(client, workflow, { ms: 5000 }))).toEqual({ ms: 5000 });
    await stop();
  });

  test("an input that kills the worker fails its own run, and no other", async () => {
    const workflow = await define(service, {
      task: { handler: "risk", lease: "1.5s", retry: { initialBackoff: "0s" } },
    });
    const healthy = await Promise.all(range(3).map(() => start(client, workflow, { ms: 700 })));
    const culprit = await start(client, workflow, { ms: 200, crash: true });
    healthy.push(...(await Promise.all(range(3).map(() => start(client, workflow, { ms: 700 })))));
    const ends = Promise.allSettled([culprit, ...healthy].map((runId) => stateOf(client, runId)));
    let over = false;
    void ends.then(() => (over = true));
    let processes = 0;
    for (; !over; processes++) {
      const doomed = driver.another();
      await doomed
        .connect(service.grpcAddress)
        .then((own) => serve(own, workflow, 256))
        .catch(() => undefined);
      await Promise.race([doomed.gone, ends]);
      await doomed.kill();
    }
    expect(await ends).toMatchObject([
      { reason: { message: expect.stringContaining("may be what kills its workers") } },
      ...healthy.map(() => ({ status: "fulfilled" })),
    ]);
    expect(processes).toBeLessThanOrEqual(4);
  }, 120_000);

  test("handlers that never return are complained of, and shown in the list of workers", async () => {
    const workflow = await define(service, {
      task: { handler: "persist", timeout: "0.2s", retry: { maxAttempts: 1 } },
    });
    const stop = await serve(client, workflow, 1);
    const runId = await start(client, workflow);
    await eventually(async () => {
      const { workers } = await stubs(service).monitor.listWorkers({});
      expect(workers.find(({ queue }) => queue === workflow)?.load).toMatchObject({
        slots: 1,
        busySlots: 1,
        overdueSlots: 1,
        stalled: true,
        longestHandler: "persist",
      });
    });
    await eventually(() =>
      expect(driver.troubles()).toMatch(new RegExp(`persist.*${runId}|${runId}.*persist`)),
    );
    await client("release", { runId });
    await stop();
  });

  test("a handler cannot spoil the state that the next one gets", async () => {
    const steps = range(3).map((index) => ({ name: `spoil_${index}`, task: { handler: "spoil" } }));
    const workflow = await define(service, ...steps);
    const stop = await serve(client, workflow);
    const doc = range(2000);
    expect(await stateOf(client, await start(client, workflow, { n: 0, doc }))).toEqual({
      n: 3,
      doc,
      seen: 2000,
    });
    await stop();
  });

  test.each(["stop", "kill"] as const)("tasks move to another replica after a %s of theirs", async (end) => {
    const leaving = await service.replica();
    const both = await driver.connect(`${leaving.grpcAddress},${service.grpcAddress}`);
    const workflow = await define(service, {
      task: { handler: "hold", lease: "3s", retry: { maxAttempts: 1 } },
    });
    const stop = await serve(both, workflow);
    const runIds = await Promise.all(range(8).map(() => start(client, workflow)));
    await driver.sees(8, "started", ...runIds);
    await leaving[end]();
    await stateOf(client, await start(client, await define(service, { delay: { duration: "4s" } })));
    for (const runId of runIds) {
      await client("release", { runId });
      expect(await stateOf(client, runId)).toEqual({ held: true });
    }
    await stop();
  });

  test("what a handler does after its worker has stopped is waited for, and undone", async () => {
    const step = { task: { handler: "persist", lease: "600s" }, compensation: { handler: "undo" } };
    const workflow = await defineWith(service, { steps: [step] });
    const stop = await serve(client, workflow);
    const runId = await start(client, workflow);
    await driver.sees(1, "started", runId);
    await client("cancel", { runId, reason: "" });
    await stop(0);
    const stopNext = await serve(client, workflow);
    await stateOf(client, await start(client, await define(service, { delay: { duration: "0.5s" } })));
    expect(driver.seen("undone", runId)).toEqual([]);
    await client("release", { runId });
    expect(await driver.sees(1, "undone", runId)).toMatchObject([{ outcomeKnown: true }]);
    await stopNext();
  });
});
