import { beforeAll, expect, test } from "@jest/globals";
import { collect, connect, eventKinds } from "../sdk/helpers.js";
import { type Service, startService } from "../support/index.js";
import { runProgram } from "./run-program.js";

let service: Service;
beforeAll(async () => {
  service = await startService();
});

/** Runs an example in a namespace of its own, and reads back what the service recorded there. */
async function example(name: string) {
  const settings = { WEIR_ADDRESS: service.grpcAddress, WEIR_NAMESPACE: name };
  const printed = await runProgram(process.execPath, [`examples/dist/${name}.js`], settings);
  const weir = connect(service.grpcAddress, { namespace: name });
  const runsOf = async (workflowName: string) => {
    const listed = await collect(weir.list({ workflowName }));
    return Promise.all(listed.map(({ id }) => weir.run(id).status()));
  };
  return { lines: printed.trimEnd().split("\n"), weir, runsOf };
}

test("research: a quorum stops the slow agents, the approval escalates, and the tree's budget holds", async () => {
  const { lines, weir, runsOf } = await example("research");
  expect(lines).toEqual([
    "the lead did not answer: asking the director",
    "published: journals on fish ladders; news on fish ladders; patents on fish ladders",
    expect.stringMatching(/^the tree has 6 runs, and spent \d+ of 100 units$/),
    "with room for 3 runs: stopped by max_tree_runs",
  ]);
  const agents = await runsOf("research_agent");
  expect(agents.map(({ state, status }) => `${state?.source} ${status}`).sort()).toEqual([
    "archive cancelled",
    "journals completed",
    "news completed",
    "patents completed",
    "post cancelled",
  ]);
  const root = (await runsOf("research")).find(({ status }) => status === "completed")!;
  expect(root.state?.director).toEqual({ approved: true, data: { by: "director" } });
  expect(await eventKinds(weir.run(root.id))).toContain("stepTimedOut");
  const spent = [root, ...agents].reduce((sum, { budget }) => sum + budget.usage.costUnits, 0);
  expect(root.budget.usage.tree).toEqual({ runs: 6, costUnits: spent, reservedCostUnits: 0 });
});

test("order: each webhook counts once, in any order, and the failed order is refunded once", async () => {
  const { lines, weir, runsOf } = await example("order");
  expect(lines).toEqual([
    "refunded 1999 cents",
    'one order failed at "ship"',
    "one order was delivered to 1 Mill Lane",
    "took 5 of 10 webhooks",
  ]);
  const orders = (await runsOf("order")).sort((a, b) => a.status.localeCompare(b.status));
  expect(orders).toMatchObject([
    { status: "completed", state: { cents: 4200 }, compensation: undefined, pendingSignals: [] },
    { status: "failed", compensation: { undoneCount: 1, remainingCount: 0, failedSteps: [] } },
  ]);
  const kinds = await Promise.all(orders.map(({ id }) => eventKinds(weir.run(id))));
  expect(kinds.map((each) => each.filter((kind) => kind === "signalReceived").length)).toEqual([3, 2]);
});

test("release: waits for builds that do not exist yet, and gets their results by key", async () => {
  const { lines, runsOf } = await example("release");
  expect(lines).toEqual([
    "the release waits for 3 builds, and has 0",
    "built billing.img",
    "built web.img",
    "built api.img",
    "deployed api.img, web.img, billing.img",
  ]);
  const [release] = await runsOf("release");
  const builds = await runsOf("build");
  expect(release?.state?.builds).toEqual(
    Object.fromEntries(builds.map((run) => [run.idempotencyKey, run.state])),
  );
});

test("batch: 20,000 items complete, and the four that fail are named", async () => {
  const { lines, runsOf } = await example("batch");
  expect(lines).toEqual([
    "imported 19996 of 20000 rows; the table has 19996",
    ...[4999, 9999, 14999, 19999].map((n) =>
      expect.stringMatching(`^row ${n}: .*"user${n}" is no email address`),
    ),
  ]);
  expect(await runsOf("import")).toMatchObject([
    { status: "completed", state: { outcome: { failed: 4, results: [] } } },
  ]);
});
