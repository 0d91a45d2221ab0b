import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import { afterEach, beforeEach, expect, test } from "@jest/globals";
import { type BatchAnswer, type Run, RunStatus } from "@weir/sdk/proto";
import { range, signal, task, workflow } from "../support/definitions.js";
import { byId, Driver, inline, PATIENCE } from "../support/driver.js";
import { MEASURED, type Service, startService } from "../support/index.js";
import { inTurns, MIB } from "./helpers.js";

let service: Service;
let weir: Driver;
let leaving: AbortController;
let idleMib: number;

beforeEach(async () => {
  service = await startService(MEASURED);
  weir = new Driver(service);
  setMaxListeners(0, (leaving = new AbortController()).signal);
  idleMib = await service.process.liveMib();
});
afterEach(async () => {
  leaving.abort();
  await service.kill();
});

const grownMib = async () => (await service.process.liveMib()) - idleMib;

/** Reads until the watch has caught up, and leaves it open. */
async function watch(run: Run) {
  const updates = weir.workflows.watchRun(byId(run), { signal: leaving.signal })[Symbol.asyncIterator]();
  while (!(await updates.next()).value.run);
  return updates;
}

test("runs that each have a definition of their own do not keep their plans, and still finish", async () => {
  const definitionOf = (run: number) =>
    workflow(
      range(100).map((step) => ({
        ...task(`step${step}`),
        when: `state.at == ${step} && state.n < ${run + 1} || has(state.x)`,
      })),
    );
  const runs = await inTurns(200, (run) => weir.dispatch(definitionOf(run), { at: 0, n: 0 }));
  expect(await grownMib()).toBeLessThan(75);
  await weir.work("step0", { at: 99 });
  await weir.work("step99", { done: true });
  const ended = await inTurns(4, (index) => weir.get(runs[index]!));
  expect(ended.filter(({ status }) => status === RunStatus.COMPLETED)).toHaveLength(1);
});

test("a run that has dropped its large document does not keep it", async () => {
  await inTurns(60, async () => {
    await weir.dispatch(workflow([task("drop")]), { id: randomUUID(), doc: "x".repeat(MIB) });
    await weir.work("drop", { doc: null });
  });
  expect(await grownMib()).toBeLessThan(30);
});

test("watches of large runs hold nothing of them, and shut out neither results nor other watches", async () => {
  const doc = "x".repeat(500_000);
  const runs = await inTurns(70, () => weir.dispatch(workflow([signal("go")]), { doc }));
  const watches = await Promise.all([...runs, ...runs, ...runs].map(watch));
  // The cache has 60 of these runs, each with its state in two forms.
  expect(await grownMib()).toBeLessThan(100);
  const results = runs.map((run) => weir.result(run));
  watches.push(await watch(runs[0]!));
  const lastStates = watches.map(async (updates) => {
    let length;
    for await (const { run } of { [Symbol.asyncIterator]: () => updates }) length = run?.stateJson.length;
    return length;
  });
  // Half of the runs end elsewhere, some after they have left this replica's cache.
  const elsewhere = new Driver(await service.replica(), "gRPC", weir.namespace);
  for (const [index, run] of runs.entries()) await (index % 2 ? weir : elsewhere).signal(run, "go");
  for (const result of await Promise.all(results)) expect(result.doc).toHaveLength(doc.length);
  expect(new Set(await Promise.all(lastStates))).toEqual(new Set([JSON.stringify({ doc }).length]));
});

test("more calls wait for a large run than could be answered at once, and all get its result", async () => {
  const run = await weir.dispatch(workflow([signal("go")]), { doc: "x".repeat(MIB) });
  const calls = range(150).map(() => ({
    call: { case: "getRun" as const, value: { ...byId(run), wait: PATIENCE } },
  }));
  const results = range(110).map(async () => (await weir.ended(run)).status);
  const batched = (async () => {
    const statuses = [];
    for await (const { answers } of weir.workflows.batch({ calls }))
      for (const { answer } of answers)
        statuses.push(answer.case === "getRun" ? answer.value.run!.status : answer.value);
    return statuses;
  })();
  await weir.get(run);
  await weir.signal(run, "go");
  expect([...(await Promise.all(results)), ...(await batched)]).toEqual(Array(260).fill(RunStatus.COMPLETED));
});

test("the inputs that waiting batches hold are bounded, and take no room from calls that only wait", async () => {
  const small = await weir.dispatch(workflow([signal("go")]));
  const dispatch = inline(workflow([task("drop")]), { doc: "x".repeat(2 * MIB) });
  const calls = [
    { call: { case: "dispatch" as const, value: dispatch } },
    { call: { case: "getRun" as const, value: { ...byId(small), wait: { seconds: 60n } } } },
  ];
  await inTurns(40, async () => {
    const responses = weir.workflows.batch({ calls }, { signal: leaving.signal })[Symbol.asyncIterator]();
    while (!(await responses.next()).value.answers.some(({ index }: BatchAnswer) => index === 0));
    await weir.work("drop", { doc: null });
  });
  expect(await grownMib()).toBeLessThan(128);
  const result = weir.result(small);
  await weir.signal(small, "go", { done: true });
  expect(await result).toEqual({ done: true });
});

test("a worker with many slots does not make the replica load a whole backlog of large runs", async () => {
  await inTurns(100, () => weir.dispatch(workflow([task("work")]), { doc: `ł${"x".repeat(MIB)}` }));
  await service.restart();
  weir = new Driver(service, "gRPC", weir.namespace);
  expect(await weir.poll("work", { maxTasks: 500, wait: PATIENCE })).not.toEqual([]);
  expect(await grownMib()).toBeLessThan(120);
});
