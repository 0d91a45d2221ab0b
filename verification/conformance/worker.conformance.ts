import { beforeAll, describe, expect, test } from "@jest/globals";
import { parseJson } from "@weir/sdk";
import { type Service, startService, stubs } from "../../integration-tests/support/index.js";
import { type Client, DRIVERS, EACH_DRIVER } from "./support/driver.js";
import { define, historyOf, serve, start, stateOf } from "./support/workflows.js";

const HOLD = { task: { handler: "hold" } };
const SHORT_LEASE = { task: { handler: "hold", lease: "3s", retry: { maxAttempts: 1 } } };
const VALUE = String.raw`{"long":[9007199254740993,-9223372036854775809,123456789012345678901234567890],"zażółć 🌊":"e\u0301 é 水 👩‍👩‍👧 \u2028 \u0000 \" \\ <&>","rest":[0.1,null,true,{},[]]}`;

let service: Service;
beforeAll(async () => {
  service = await startService();
});

test("long integers and Unicode pass unchanged through a step in every language", async () => {
  const steps = DRIVERS.map(({ name }) => ({ name, task: { handler: "echo", queue: name } }));
  const workflow = await define(service, ...steps);
  const clients = await Promise.all(DRIVERS.map((driver) => driver.connect(service.grpcAddress)));
  const stops = await Promise.all(DRIVERS.map(({ name }, at) => serve(clients[at] as Client, name)));
  const n = 2n ** 62n + 1n;
  const copies = ["value", ...DRIVERS.map(({ name }) => name)].map((key) => [key, parseJson(VALUE)]);
  for (const client of clients) {
    const { runId } = await client("dispatch", { workflow, inputJson: `{"n":${n},"value":${VALUE}}` });
    const { stateJson } = await client("result", { runId });
    expect(parseJson(stateJson as string)).toEqual({
      n: n + BigInt(DRIVERS.length),
      ...Object.fromEntries(copies),
    });
  }
  await Promise.all(stops.map((stop) => stop()));
});

describe.each(EACH_DRIVER)("%s", (_name, driver) => {
  let client: Client;
  beforeAll(async () => {
    client = await driver.connect(service.grpcAddress);
  });

  /** Lets the service's clock pass this much time. */
  async function elapse(duration: string): Promise<void> {
    await stateOf(client, await start(client, await define(service, { delay: { duration } })));
  }

  test("never holds more tasks than its concurrency", async () => {
    const workflow = await define(service, HOLD);
    const runIds = await Promise.all(Array.from({ length: 7 }, () => start(client, workflow)));
    const stop = await serve(client, workflow, 3);
    const { workflows } = stubs(service);
    for (let done = 0; done < runIds.length; done++) {
      const expected = Math.min(done + 3, runIds.length);
      const started = await driver.sees(expected, "started", ...runIds);
      const runs = await Promise.all(
        runIds.map((value) => workflows.getRun({ run: { case: "runId", value } })),
      );
      expect(runs.filter(({ run }) => run?.tasks?.leasedCount)).toHaveLength(expected - done);
      const runId = started[done]?.runId;
      await client("release", { runId });
      expect(await stateOf(client, runId)).toEqual({ held: true });
    }
    await stop();
  });

  test("keeps a lease with heartbeats, and stops the handler of a cancelled run", async () => {
    const workflow = await define(service, SHORT_LEASE);
    const [kept, cancelled] = [await start(client, workflow), await start(client, workflow)];
    const stop = await serve(client, workflow, 2);
    await driver.sees(2, "started", kept, cancelled);
    const waiting = await start(client, workflow);

    await client("cancel", { runId: cancelled, reason: "" });
    await Promise.all([
      driver.sees(1, "aborted", cancelled),
      driver.sees(1, "started", waiting),
      elapse("5s"),
    ]);
    for (const runId of [kept, waiting]) {
      await client("release", { runId });
      expect(await stateOf(client, runId)).toEqual({ held: true });
    }
    expect(driver.seen("aborted", kept, waiting)).toEqual([]);
    await stop();
  });

  test("retries an error, but not a permanent one, and stops a handler that times out", async () => {
    const retry = { maxAttempts: 2, initialBackoff: "0s" };
    const queue = await define(service, { task: { handler: "fail", retry } });
    const stop = await serve(client, queue);
    for (const permanent of [false, true]) {
      const runId = await start(client, queue, { message: "échec 💥", permanent });
      await expect(stateOf(client, runId)).rejects.toMatchObject({
        type: "run_failed",
        reason: "task_failed",
        message: expect.stringContaining("échec 💥"),
      });
      const failures = (await historyOf(service, runId)).filter(({ kind }) => kind.case === "taskFailed");
      expect(failures).toHaveLength(permanent ? 1 : 2);
    }

    const slow = { handler: "hold", queue, timeout: "1s", retry: { maxAttempts: 1 } };
    const runId = await start(client, await define(service, { task: slow }));
    await expect(stateOf(client, runId)).rejects.toMatchObject({ reason: "task_failed" });
    await driver.sees(1, "aborted", runId);
    await stop();
  });

  test("a drain lets a handler finish, and takes no other task", async () => {
    const workflow = await define(service, HOLD);
    const running = await start(client, workflow);
    const stop = await serve(client, workflow, 1);
    await driver.sees(1, "started", running);
    const stopped = stop();
    const queued = await start(client, workflow);
    await elapse("0.2s");
    await client("release", { runId: running });
    await stopped;
    expect(await stateOf(client, running)).toEqual({ held: true });
    expect((await historyOf(service, queued)).map(({ kind }) => kind.case)).not.toContain("taskLeased");
  });

  test("after the grace period, a drain hands tasks back without using an attempt", async () => {
    const workflow = await define(service, { task: { handler: "hold", lease: "600s" } });
    const runId = await start(client, workflow);
    const stop = await serve(client, workflow, 1);
    await driver.sees(1, "started", runId);
    await stop(50);
    await driver.sees(1, "aborted", runId);

    await client("release", { runId });
    const stopNext = await serve(client, workflow, 1);
    expect(await stateOf(client, runId)).toEqual({ held: true });
    expect(driver.seen("started", runId).map(({ attempt }) => attempt)).toEqual([1, 1]);
    await stopNext();
  });
});
