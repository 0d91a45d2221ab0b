import { deepStrictEqual, ok, rejects, strictEqual } from "node:assert";
import { randomUUID } from "node:crypto";
import { type Weir, type Workflow, workflow } from "@weir/sdk";
import { AdminService } from "@weir/sdk/proto";
import { range } from "../load.js";
import { isLastOutput, type Work } from "../work.js";
import { add, type Counter, gate, steps, work, workChain, type WorkState } from "../weir/workflows.js";
import type { Item } from "./items.js";
import { times } from "./scene.js";

const SIZE = 1000;
const HOUR_MS = 3_600_000;
const SLOW_MS = 250;
const PASSES = 10;
const RACERS = 3;
/** More than are ever in flight. */
const ROOMY = 1000;

const counter = (name: string): ReturnType<typeof workflow<Counter>> => workflow<Counter>(name);

const parallel = counter("parallel").parallel([add, add, add]);
const conditions = counter("conditions")
  .branch([{ when: "state.n < 0", nextStep: "_end" }], { name: "check" })
  .step(add)
  .repeat("check", { until: `state.n >= ${PASSES}`, maxIterations: PASSES });
const nested = counter("nested").runWorkflow(steps(1));
const approved = counter("approved").waitForApproval("ok", { timeoutMs: HOUR_MS }).step(add);
const failing = counter("failing")
  .compensateOnFailure()
  .step(add, { compensation: "add" })
  .waitForSignal("never", { timeoutMs: 1 });
const keyed = workflow<{ key: string }>("keyed").waitForWorkflow<Counter>(
  { stateKey: "key" },
  { byKey: true },
);
const limited = counter("limited").step(add, { limitGroup: "shared" });
const race = workflow<{ items: { id: string }[] }>("race")
  .startWorkflows("items", gate, { group: "racers", resultKey: "ids", childKey: { field: "id" } })
  .waitForWorkflowGroup("racers", { mode: "any", cancelRemaining: true, resultKey: "won" });
const budgeted = workflow<{ items: Counter[] }>("budgeted")
  .startWorkflows("items", steps(1), { group: "children" })
  .waitForWorkflowGroup("children", { resultKey: "children" });

const slowLimited = workflow<WorkState>("slow_limited").step(work, { limitGroup: "shared" }) as Workflow<
  Work,
  WorkState
>;

async function runSlowly(weir: Weir, flow: Workflow<Work, WorkState>, n: number): Promise<void> {
  const input = { n, steps: 1, document: "", addBytes: 16, sleepMs: SLOW_MS };
  ok(isLastOutput(input, (await weir.execute(flow, input)).output0 ?? ""));
}

/** Each makes one checked run, or one family of runs. */
const RUNS: Record<string, (weir: Weir, n: number) => Promise<void>> = {
  plain: async (weir, n) => strictEqual((await weir.execute(steps(1), { n })).n, n + 1),
  parallel: async (weir, n) => strictEqual((await weir.execute(parallel, { n })).n, n + 1),
  conditions: async (weir) => strictEqual((await weir.execute(conditions, { n: 0 })).n, PASSES),
  nested: async (weir, n) => strictEqual((await weir.execute(nested, { n })).n, n + 1),
  async gate(weir, n) {
    const run = await weir.dispatch(approved, { n });
    await run.approve();
    strictEqual((await run.result()).n, n + 1);
  },
  async compensation(weir, n) {
    const run = await weir.dispatch(failing, { n });
    await rejects(run.result());
    strictEqual((await run.status()).compensation?.undoneCount, 1);
  },
  async "by-key"(weir, n) {
    const key = randomUUID();
    const waiter = await weir.dispatch(keyed, { key });
    await weir.signalWithStart(gate, {}, { name: "go", data: { n } }, { idempotencyKey: key });
    strictEqual((await waiter.result()).n, n);
  },
  async race(weir, n) {
    const items = range(RACERS).map(() => ({ id: randomUUID() }));
    const run = await weir.dispatch(race, { items });
    await weir.signalWithStart(gate, {}, { name: "go", data: { n } }, { idempotencyKey: items[0]?.id ?? "" });
    const { won } = await run.result();
    deepStrictEqual(
      Object.values(won).map((state) => state.n),
      [n],
    );
  },
  slow: (weir, n) => runSlowly(weir, workChain(1), n),
  "slow-shared-limit": (weir, n) => runSlowly(weir, slowLimited, n),
  "shared-limit": async (weir, n) => strictEqual((await weir.execute(limited, { n })).n, n + 1),
};

/** One item for each kind of step or guardrail, so that its cost can be set against that of `plain`. */
export const FEATURES: Item[] = [
  ...Object.entries(RUNS).map(([name, run]): Item => ({
    name,
    unit: "runs",
    size: SIZE,
    async play(scene, size) {
      await scene.startWarmWorker();
      const scope = { scope: { case: "group", value: "shared" } } as const;
      if (name.endsWith("shared-limit"))
        await scene.weir.call(AdminService.method.setLimit, { limit: { scope, maxTasks: ROOMY } });
      await scene.timed("run", () => times(size, (n) => run(scene.weir, n)));
    },
  })),
  {
    name: "tree-budget",
    unit: "children",
    size: SIZE,
    async play(scene, size) {
      await scene.startWarmWorker();
      const items = range(size).map((n) => ({ n }));
      await scene.timed("run", async () => {
        const { children } = await scene.weir.execute(
          budgeted,
          { items },
          { budget: { maxTreeCostUnits: size } },
        );
        strictEqual(Object.keys(children).length, size);
      });
    },
  },
];
