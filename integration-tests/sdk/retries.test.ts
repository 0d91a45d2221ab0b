import { beforeAll, expect, test } from "@jest/globals";
import { handler, PermanentError, RunFailedError, workflow } from "@weir/sdk";
import { type Service, startService } from "../support/index.js";
import { collect, connect, eventKinds, QUIET, reaches } from "./helpers.js";
import { Relay } from "./relay.js";

let service: Service;
beforeAll(async () => {
  service = await startService();
});

const gate = workflow("gate").waitForSignal("a").waitForSignal("b");

function sequences(updates: { events: { sequence: bigint }[] }[]) {
  return updates.flatMap(({ events }) => events.map(({ sequence }) => Number(sequence)));
}

function oneTo(last: number) {
  return Array.from({ length: last }, (_, index) => index + 1);
}

test("a dispatch and a signal whose answers are lost take effect once, and are reported as new", async () => {
  const relay = await Relay.to(service.grpcAddress);
  const weir = connect(relay.address);
  for (const method of ["Dispatch", "Signal", "Batch"]) relay.spoil(method, "lose the answer");
  const runs = [
    await weir.dispatch(gate, {}),
    ...(await Promise.all([1, 2].map(() => weir.dispatch(gate, {})))),
  ];
  expect(runs.map(({ created }) => created)).toEqual([true, true, true]);
  expect(await collect(weir.list())).toHaveLength(3);

  expect(await runs[0]!.signal("b")).toMatchObject({ duplicate: false, run: { pendingSignals: ["b"] } });
  await runs[0]!.signal("c", {}, { signalId: "mine" });
  expect(await runs[0]!.signal("c", {}, { signalId: "mine" })).toMatchObject({ duplicate: true });
});

test.each(["lose the answer", "refuse"] as const)(
  "retry() resumes a run once, if the relay does: %s",
  async (fault) => {
    const relay = await Relay.to(service.grpcAddress);
    const weir = connect(relay.address);
    const flow = workflow("doomed").step(handler("fail", () => Promise.reject(new PermanentError("no"))));
    weir.worker({ workflows: [flow], ...QUIET });
    const run = await weir.dispatch(flow, {});
    await expect(run.result()).rejects.toBeInstanceOf(RunFailedError);
    relay.spoil("RetryRun", fault);
    await run.retry();
    expect((await eventKinds(run)).filter((kind) => kind === "runRetried")).toHaveLength(1);
  },
);

test("calls, waits, watches and workers ride out a kill and a restart", async () => {
  const own = await startService();
  const weir = connect(own.grpcAddress);
  const flow = gate.step(
    handler("finish", () => ({ finished: true })),
    { leaseMs: 2000 },
  );
  weir.worker({ workflows: [flow], ...QUIET });
  const run = await weir.dispatch(flow, {});
  const watch = run.watch();
  const first = (await watch.next()).value!;
  const rest = collect(watch);
  const result = run.result();
  await run.signal("a");

  await own.kill();
  const during = Promise.all([run.signal("b"), weir.dispatch(gate, {})]);
  await own.start();
  expect(await during).toMatchObject([{ duplicate: false }, { created: true }]);
  expect(await result).toEqual({ finished: true });
  const updates = [first, ...(await rest)];
  expect(sequences(updates)).toEqual(oneTo(updates.at(-1)!.sequence));
  expect(new Set(updates.map(({ sequence }) => sequence)).size).toBe(updates.length);

  const waiting = await weir.dispatch(gate, {});
  const held = waiting.result();
  await reaches(waiting, "waiting_for_signal");
  await own.restart();
  await Promise.all([waiting.signal("a"), waiting.signal("b", { n: 1 })]);
  expect(await held).toEqual({ n: 1 });
});

test("a watch that goes silent resumes with no gap or repeat", async () => {
  const relay = await Relay.to(service.grpcAddress);
  const run = await connect(relay.address, { watchSilenceMs: 300 }).dispatch(gate, {});
  relay.spoil("WatchRun", "freeze after one message", "freeze");
  const watch = run.watch();
  const first = (await watch.next()).value!;
  await run.signal("a");
  await run.signal("b");
  const updates = [first, ...(await collect(watch))];
  expect(updates.at(-1)).toMatchObject({ status: "completed", state: {} });
  expect(sequences(updates)).toEqual(oneTo(updates.at(-1)!.sequence));
  expect(sequences(await collect(run.watch({ afterSequence: 2 })))).toEqual(sequences(updates).slice(2));
});

test("addresses take turns, and calls move on from one that is frozen or gone", async () => {
  const replica = await service.replica();
  const relays = [await Relay.to(service.grpcAddress), await Relay.to(service.grpcAddress)];
  const weir = connect([...relays.map(({ address }) => address), replica.grpcAddress], {
    attemptTimeoutMs: 3000,
  });
  const run = await weir.dispatch(gate, {});
  for (let i = 0; i < 5; i++) await weir.dispatch(gate, {});
  expect(relays.map(({ calls }) => calls.length)).toEqual([2, 2]);

  await replica.kill();
  relays[0]!.spoil("GetRun", ...Array<"freeze">(10).fill("freeze"));
  for (let i = 0; i < 5; i++) expect(await run.status()).toMatchObject({ id: run.id });
});

test("gives up in the end, and names the address", async () => {
  const relay = await Relay.to(service.grpcAddress);
  relay.spoil("Dispatch", ...Array<"refuse">(100).fill("refuse"));
  await expect(connect(relay.address, { retryForMs: 200 }).dispatch(gate, {})).rejects.toMatchObject({
    code: "unavailable",
    message: `${relay.address}: refuse (retried for 200 ms)`,
  });
  expect(relay.calls.length).toBeGreaterThan(1);
});
