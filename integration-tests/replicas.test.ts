import { beforeAll, expect, test } from "@jest/globals";
import { type Run, RunStatus } from "@weir/sdk/proto";
import { range, signal, task, workflow } from "./support/definitions.js";
import { byId, Driver } from "./support/driver.js";
import { type Service, startService } from "./support/index.js";

// With the sweep off, nothing but notices can carry news from one replica to the other.
let here: Service;
let there: Service;

beforeAll(async () => {
  here = await startService({ WEIR_SWEEP: "off" });
  there = await here.replica();
});

function connect() {
  const one = new Driver(here);
  return [one, new Driver(there, "gRPC", one.namespace)] as const;
}

test.each(["complete", "fail", "cancel"] as const)(
  "a run that ends on one replica (%s) wakes its waiter and watcher on the other",
  async (end) => {
    const [one, other] = connect();
    const dependency = await one.dependency();
    const waiter = await other.dispatch(workflow([{ waitForWorkflow: { runId: dependency.id } }]));
    const watch = other.workflows.watchRun(byId(dependency))[Symbol.asyncIterator]();
    await watch.next();
    await dependency[end]();

    let last: Run | undefined;
    for (let next = await watch.next(); !next.done; next = await watch.next()) last = next.value.run;
    expect(last!.status).toBe(
      { complete: RunStatus.COMPLETED, fail: RunStatus.FAILED, cancel: RunStatus.CANCELLED }[end],
    );
    expect((await other.ended(waiter)).status).toBe(
      end === "complete" ? RunStatus.COMPLETED : RunStatus.FAILED,
    );
  },
);

test("any replica can take any call of a run", async () => {
  const [one, other] = connect();
  const polled = other.lease("a");
  const run = await one.dispatch(workflow([task("a"), signal("go"), task("b")]));
  const leased = await polled;
  expect((await one.workers.heartbeat({ tokens: [leased.token] })).staleTokens).toEqual([]);
  await one.complete(leased, { a: 1 });
  await other.signal(run, "go", { go: 2 });
  await other.complete(await one.lease("b"), { b: 3 });
  expect(await one.result(run)).toEqual({ a: 1, go: 2, b: 3 });
});

test("a task that both replicas are asked for is leased once", async () => {
  const [one, other] = connect();
  await Promise.all(range(40).map(() => one.dispatch(workflow([task("a")]))));
  const leased = await Promise.all([one.leaseMany("a", 20), other.leaseMany("a", 20)]);
  expect(new Set(leased.flat().map(({ runId }) => runId)).size).toBe(40);
});

test("signals that race on two replicas are each taken once", async () => {
  const [one, other] = connect();
  const run = await one.dispatch(workflow(range(10).map((n) => signal("go", { resultKey: `got${n}` }))));
  const answers = await Promise.all(
    range(10).flatMap((n) =>
      [one, other].map((weir) => weir.signal(run, "go", { n }, { signalId: `id${n}` })),
    ),
  );
  expect(answers.filter(({ duplicate }) => !duplicate)).toHaveLength(10);
  expect(
    Object.values<{ n: number }>(await other.result(run))
      .map(({ n }) => n)
      .sort(),
  ).toEqual(range(10));
});
