import { setTimeout as sleep } from "node:timers/promises";
import { beforeAll, expect, test } from "@jest/globals";
import { RunStatus } from "@weir/sdk/proto";
import { AT_ONCE, forEach, range, signal, task, workflow } from "../support/definitions.js";
import { byId, Driver, eventually } from "../support/driver.js";
import { type Service, startService } from "../support/service.js";

let service: Service;
beforeAll(async () => void (service = await startService()));

const refundable = (step: object, fields = {}) => ({
  ...step,
  compensation: { handler: "refund", ...fields },
});

test("a charge that is under way when its run is cancelled is awaited, recorded and refunded", async () => {
  const weir = new Driver(service);
  const run = await weir.dispatch(workflow([refundable(task("charge", { lease: "1s" }))]));
  const charge = await weir.lease("charge");
  const { run: cancelled } = await weir.workflows.cancelRun({ ...byId(run), reason: "changed my mind" });
  expect(cancelled).toMatchObject({ status: RunStatus.COMPENSATING, compensation: { awaitedCount: 1 } });
  // Longer than the lease.
  for (let beats = 0; beats < 7; beats++, await sleep(200))
    expect((await weir.workers.heartbeat({ tokens: [charge.token] })).staleTokens).toEqual([charge.token]);
  expect(await weir.poll("refund")).toEqual([]);

  await weir.complete(charge, { paid: 5 });
  expect(await weir.work("refund")).toMatchObject({
    itemJson: '{"paid":5}',
    undo: { cancelReason: "changed my mind", outcomeKnown: true, taskId: charge.taskId },
  });
  expect((await weir.eventsOf(run, "taskCompleted"))[0]).toMatchObject({
    outputJson: '{"paid":5}',
    late: true,
  });
});

test.each([[{ lease: "0.2s" }], [{ lease: "0.4s", timeout: "0.1s" }]])(
  "a charge that was never heard of again is refunded, with its outcome unknown: %j",
  async (fields) => {
    const weir = new Driver(service);
    const step = refundable(task("charge", { ...fields, retry: { maxAttempts: 1 } }));
    await weir.dispatch(workflow([step], { compensateOnFailure: true }));
    const { taskId } = await weir.lease("charge");
    expect(await weir.lease("refund")).toMatchObject({
      itemJson: "{}",
      undo: { failure: { step: "charge" }, outcomeKnown: false, taskId },
    });
  },
);

test("the finished items of a for-each are refunded", async () => {
  const weir = new Driver(service);
  const run = await weir.dispatch(workflow([refundable(forEach())]), { items: range(5) });
  const done = await weir.leaseMany("item", 2);
  for (const leased of done) await weir.complete(leased, { paid: 1 });
  await weir.workflows.cancelRun(byId(run));
  const { itemJson, undo } = await weir.lease("refund");
  expect(JSON.parse(itemJson).each_results).toMatchObject({ succeeded: 2, skipped: 3 });
  expect(undo!.itemIndexes.map((index) => undo!.taskIdPrefix + index)).toEqual(
    done.map(({ taskId }) => taskId),
  );
});

test("a nested workflow that completed while its parent was paused is undone", async () => {
  const weir = new Driver(service);
  const nested = { runWorkflow: { definition: { name: "pay", steps: [task("charge")] } } };
  const run = await weir.dispatch(workflow([refundable(nested)]));
  const charge = await weir.lease("charge");
  await weir.workflows.pauseRun(byId(run));
  await weir.complete(charge, { paid: 5 });
  await weir.workflows.cancelRun(byId(run));
  expect((await weir.lease("refund")).itemJson).toBe('{"paid":5}');
});

test("a refund outlasts an outage, and one that fails for good is listed until a retry gets it through", async () => {
  const weir = new Driver(service);
  const definition = workflow([refundable(task("charge"), { retry: AT_ONCE }), signal("never")]);
  const listed = async () => (await weir.workflows.listRuns({ compensationFailed: true })).runs;
  const run = await weir.dispatch(definition);
  await weir.work("charge");
  await weir.workflows.cancelRun(byId(run));
  await weir.workflows.cancelRun(byId(await weir.dispatch(definition)));
  for (let attempt = 0; attempt < 5; attempt++)
    await weir.fail(await weir.lease("refund"), { permanent: false });
  const last = await weir.lease("refund");
  await weir.fail(last);
  await eventually(async () =>
    expect(await listed()).toMatchObject([
      { id: run.id, status: RunStatus.CANCELLED, compensation: { failedCount: 1, failedSteps: ["charge"] } },
    ]),
  );

  await weir.workflows.retryRun(byId(run));
  expect((await weir.work("refund")).taskId).toBe(last.taskId);
  expect(await weir.ended(run)).toMatchObject({
    status: RunStatus.CANCELLED,
    compensation: { failedCount: 0 },
  });
  expect(await listed()).toEqual([]);
});

test.each([1_900_000, 3_000_000])(
  "a compensation gets its item after an output of %i bytes",
  async (bytes) => {
    const weir = new Driver(service);
    const run = await weir.dispatch(workflow([refundable(task("charge")), signal("never")]));
    const output = JSON.stringify({ receipt: "x".repeat(bytes) });
    await weir.work("charge", output);
    await weir.workflows.cancelRun(byId(run));
    const { itemJson, stateJson } = await weir.lease("refund");
    expect([itemJson === output, stateJson === output]).toEqual([true, true]);
  },
);
