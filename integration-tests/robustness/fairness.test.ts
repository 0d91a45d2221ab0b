import { create, toBinary } from "@bufbuild/protobuf";
import { beforeAll, expect, test } from "@jest/globals";
import { type Run, RunStatus, WatchRunRequestSchema } from "@weir/sdk/proto";
import { once } from "node:events";
import { connect } from "node:http2";
import { collect } from "../sdk/helpers.js";
import { range, signal, task, workflow } from "../support/definitions.js";
import { byId, Driver, inline } from "../support/driver.js";
import { afterFile, type Service, startService } from "../support/index.js";
import { WorkStream } from "../support/work-stream.js";
import { MIB } from "./helpers.js";

let service: Service;
beforeAll(async () => void (service = await startService()));

test("a namespace's backlog does not hold up another's single run", async () => {
  const [crowded, quiet] = [new Driver(service), new Driver(service)];
  const definition = workflow([task("a")]);
  const calls = range(1000).map(() => ({ call: { case: "dispatch" as const, value: inline(definition) } }));
  for (let batch = 0; batch < 3; batch++) {
    const answers = (await collect(crowded.workflows.batch({ calls }))).flatMap(
      (response) => response.answers,
    );
    expect(answers.filter(({ answer }) => answer.case === "dispatch")).toHaveLength(1000);
  }
  const run = await quiet.dispatch(definition);
  const [tasks] = await Promise.all([quiet.leaseMany("a", 1), crowded.leaseMany("a", 100)]);
  expect(tasks.map(({ runId }) => runId)).toEqual([run.id]);
  await quiet.complete(tasks[0]!, { done: true });
  expect(await quiet.result(run)).toEqual({ done: true });
  expect((await crowded.workflows.listRuns({ statuses: [RunStatus.COMPLETED] })).runs).toEqual([]);
});

test("an idle replica answers a burst of small lists and exports", async () => {
  const weir = new Driver(service);
  const run = await weir.dispatch(workflow([signal("never")]));
  const lists = await Promise.all(range(160).map(() => weir.workflows.listRuns({})));
  expect(lists.map(({ runs }) => runs.length)).toEqual(Array(160).fill(1));
  const exports = await Promise.all(range(60).map(() => collect(weir.workflows.exportRun(byId(run)))));
  for (const pieces of exports)
    expect(JSON.parse(pieces.map(({ jsonPiece }) => jsonPiece).join("")).id).toBe(run.id);
});

test("watchers that do not read hold up only the large messages of their own namespace, until they go", async () => {
  const [greedy, other] = [new Driver(service), new Driver(service)];
  const park = (weir: Driver, bytes: number) =>
    weir.dispatch(workflow([signal("go")]), { text: "x".repeat(bytes) });
  const firstMessage = async (weir: Driver, run: Run) => {
    for await (const { events } of weir.workflows.watchRun(byId(run))) return events;
  };
  const [large, small, theirs] = [
    await park(greedy, 2 * MIB),
    await park(greedy, 0),
    await park(other, 2 * MIB),
  ];

  // No client library can be kept from reading, so these are bare streams.
  const session = connect(`http://${service.grpcAddress}`);
  afterFile(() => session.destroy());
  const request = toBinary(WatchRunRequestSchema, create(WatchRunRequestSchema, byId(large)));
  const headers = {
    ":method": "POST",
    ":path": "/weir.v1.WorkflowService/WatchRun",
    "content-type": "application/grpc",
    "weir-namespace": greedy.namespace,
  };
  const openUnread = () =>
    once(session.request(headers).end(Buffer.from([0, 0, 0, 0, request.length, ...request])), "response");
  // Each holds 6 MiB of the 144 that one namespace may have.
  for (let opened = 0; opened < 24; opened++) await openUnread();
  let served = false;
  const heldUp = firstMessage(greedy, large).finally(() => (served = true));

  expect(await firstMessage(other, theirs)).not.toEqual([]);
  expect(await firstMessage(greedy, small)).not.toEqual([]);
  expect((await greedy.get(large)).stateJson.length).toBeGreaterThan(2 * MIB);
  await greedy.dispatch(workflow([task("read")]), { text: "x".repeat(2 * MIB) });
  const [leased] = await (await WorkStream.open(greedy, ["read"], 1)).take();
  expect(leased.stateJson.length).toBeGreaterThan(2 * MIB);
  expect(served).toBe(false);
  session.destroy();
  expect(await heldUp).not.toEqual([]);
});

test("runs that loop on a costly condition leave another namespace alone, and can be cancelled on any replica", async () => {
  const one = new Driver(service);
  const other = new Driver(await service.replica(), "gRPC", one.namespace);
  const spinning = workflow([
    { name: "check", branch: { cases: [{ when: "state.items.exists(item, item < 0)", next_step: "_end" }] } },
    { repeat: { from_step: "check", while: "true", max_iterations: 10_000 } },
  ]);
  const spin = (weir: Driver) =>
    Promise.all(range(5).map(() => weir.dispatch(spinning, { items: range(20_000) })));
  const [here, there] = await Promise.all([spin(one), spin(other)]);
  const quiet = new Driver(service);
  const run = await quiet.dispatch(workflow([task("a")]));
  await quiet.work("a", { done: true });
  expect(await quiet.result(run)).toEqual({ done: true });
  for (const [weir, runs] of [
    [other, here],
    [one, there],
  ] as const) {
    const answers = await Promise.all(runs.map((each) => weir.workflows.cancelRun(byId(each))));
    expect(answers.map(({ run }) => run?.status)).toEqual(Array(5).fill(RunStatus.CANCELLED));
  }
});
