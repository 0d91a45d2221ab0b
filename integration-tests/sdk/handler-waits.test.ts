import { beforeAll, expect, test } from "@jest/globals";
import { handler, type RunHandle, type StepFailedError, type Task, workflow } from "@weir/sdk";
import { range } from "../support/definitions.js";
import { eventually } from "../support/driver.js";
import { type Service, startService } from "../support/index.js";
import { collect, connect, QUIET, reaches, serve } from "./helpers.js";

let service: Service;
beforeAll(async () => void (service = await startService()));

/** With one slot, a handler that waits is suspended at once. */
const agent = (
  run: (state: never, task: Task) => object | Promise<object | undefined>,
  options = {},
  slots = 1,
) => serve(service.grpcAddress, run, options, slots);

const suspended = (run: RunHandle<object>, count = 1) =>
  eventually(async () =>
    expect((await run.status()).tasks).toMatchObject({ suspendedCount: count, leasedCount: 0 }),
  );
const gate = workflow("gate").waitForSignal("go");
const reasonOf = (error: StepFailedError) => error.failure?.reason;

test("a handler that waits gives up its slot, uses no attempt, and is not told by catch or finally", async () => {
  const seen: string[] = [];
  const { weir, flow } = agent(
    async (_, task) => {
      try {
        await task.step("before", () => seen.push("before"));
        return { data: await task.waitForSignal("go"), attempt: task.attempt };
      } catch (error) {
        seen.push("catch");
        throw error;
      } finally {
        seen.push(`finally ${task.signal.aborted}`);
      }
    },
    { retry: { maxAttempts: 1 } },
  );
  const runs = [await weir.dispatch(flow, {}), await weir.dispatch(flow, {})];
  for (const run of runs) await suspended(run);
  expect(await runs[0]!.status()).toMatchObject({
    status: "waiting_for_signal",
    wait: { type: "signal", waitingFor: ["go"] },
  });
  for (const [n, run] of runs.entries()) {
    await run.signal("go", { n });
    expect(await run.result()).toEqual({ data: { n }, attempt: 1 });
  }
  expect(seen).toEqual(["before", "before", "finally false", "finally false"]);
});

test("a short wait ends in place, and a signal that came early is taken at once", async () => {
  let starts = 0;
  const { weir, flow } = agent(
    async (_, task) => (starts++, await task.sleep(30), task.waitForSignal("early")),
    {},
    256,
  );
  const run = await weir.signalWithStart(
    flow,
    {},
    { name: "early", data: { n: 1 } },
    { idempotencyKey: "k" },
  );
  expect([await run.result(), starts]).toEqual([{ n: 1 }, 1]);
});

test("a sleep shows its end, and does not begin again when its handler is replayed", async () => {
  const { weir, flow } = agent(async (_, task) => {
    const from = await task.step("now", () => Date.now());
    await task.sleep(300);
    const nap = task.waitForSignal("wake").then(() => task.step("slept", () => Date.now() - from >= 290));
    await Promise.all([task.sleep(3_600_000), nap.then(task.stream.write)]);
  });
  const run = await weir.dispatch(flow, {});
  await reaches(run, "waiting_for_signal");
  await suspended(run);
  const signalledMs = Date.now();
  await run.signal("wake");
  expect((await run.stream().next()).value?.chunk).toBe(true);
  const { wait } = await reaches(run, "delayed");
  expect(Number(wait?.wakeTime) - 3_600_000).toBeLessThan(signalledMs);
  const started = (await collect(run.history())).filter(({ kind }) => kind.case === "handlerStepStarted");
  expect(started).toHaveLength(3);
});

test("an item that waits shows its wait, though another is in line for its place", async () => {
  const weir = connect(service.grpcAddress);
  const item = handler("item", async (_: object, task: Task<number>) => {
    if (task.item === 0 && task.attempt === 1) throw new Error("crash");
    if (task.item === 1) await task.waitForSignal("go");
  });
  const options = { maxConcurrency: 1, retry: { initialBackoffMs: 2000 } };
  const flow = workflow<{ items: number[] }>("items").forEach("items", item, options);
  weir.worker({ workflows: [flow], concurrency: 1 });
  const run = await weir.dispatch(flow, { items: [0, 1] });
  await reaches(run, "waiting_for_signal");
  await run.signal("go");
  expect((await run.result()).item_results.succeeded).toBe(2);
});

test("a loop of signals takes each once and in order", async () => {
  const { weir, flow } = agent(async (_, task) => {
    const got = [];
    for (let turn = 0; turn < 4; turn++) got.push((await task.waitForSignal("message")).n);
    return { got };
  });
  const run = await weir.dispatch(flow, {});
  for (const n of range(4)) {
    if (n % 2) await suspended(run);
    await run.signal("message", { n });
  }
  expect(await run.result()).toEqual({ got: range(4) });
});

test("a handler's gates keep the rules of gates: no answer counts early, twice or unseen", async () => {
  const { weir, flow } = agent(async (_, task) => {
    await task.waitForSignal("begin");
    const verdicts = [
      await task.ask("refund", { prompt: "Refund 5?" }),
      await task.ask("refund", { prompt: "Refund 500?" }),
    ];
    return { verdicts, input: await task.ask("why", { kind: "input" }) };
  });
  const run = await weir.dispatch(flow, {});
  const blind = weir.run(run.id);
  const at = (prompt: string, name = "refund") =>
    eventually(async () => expect((await run.status()).wait).toMatchObject({ name, prompt }));
  await expect(blind.approve()).rejects.toThrow("not at a gate");
  await run.signal("begin");
  await at("Refund 5?");
  await blind.approve({ by: "a" });
  await eventually(async () => expect((await weir.run(run.id).status()).wait?.prompt).toBe("Refund 500?"));
  await expect(blind.approve({}, { step: "refund" })).rejects.toThrow("earlier visit");
  await expect(run.approve()).rejects.toThrow("not at the visit");
  await at("Refund 500?");
  await run.reject({}, { step: "refund" });
  await at("", "why");
  await expect(run.approve()).rejects.toThrow("takes only input");
  await run.provideInput({ text: "t" });
  expect(await run.result()).toEqual({
    verdicts: [
      { approved: true, data: { by: "a" } },
      { approved: false, data: {} },
    ],
    input: { text: "t" },
  });
});

test("an approval does not count for a replay that asks something else", async () => {
  let amount = 5;
  const { weir, flow } = agent(async (_, task) => ({
    amount,
    ...(await task.ask("refund", { prompt: `Refund ${amount}?` })),
  }));
  const run = await weir.dispatch(flow, {});
  await suspended(run);
  amount = 5000;
  await run.approve();
  await eventually(async () => expect((await run.status()).wait?.prompt).toBe("Refund 5000?"));
});

test("each wait has a timeout that can be caught, and a child is cancelled with its wait", async () => {
  const { weir, flow } = agent(async ({ other }: { other: string }, task) => {
    const timeout = { timeoutMs: 200 };
    const waits = [
      task.waitForSignal("never", timeout),
      task.ask("a", timeout),
      task.runWorkflow(gate, {}, timeout),
      task.waitForWorkflows([other], timeout),
    ];
    return { reasons: await Promise.all(waits.map((wait) => wait.catch(reasonOf))) };
  });
  const other = await weir.dispatch(gate, {});
  const run = await weir.dispatch(flow, { other: other.id });
  expect(await run.result()).toMatchObject({ reasons: Array(4).fill("timed_out") });
  await eventually(async () =>
    expect((await collect(weir.list({ startedByRunId: run.id }))).map(({ status }) => status)).toEqual([
      "cancelled",
    ]),
  );
  expect((await other.status()).status).toBe("waiting_for_signal");
});

test("a timeout that is not caught fails the run at once, and a retry waits anew", async () => {
  const { weir, flow } = agent((_, task) => task.waitForSignal("go", { timeoutMs: 100 }));
  const run = await weir.dispatch(flow, {});
  await expect(run.result()).rejects.toMatchObject({ failure: { reason: "timed_out" } });
  await run.signal("go", { n: 1 });
  await run.retry();
  expect(await run.result()).toEqual({ n: 1 });
});

test("children run side by side and once, each gives its own result, and one's failure can be caught", async () => {
  const child = workflow<{ n: number }>("child")
    .waitForSignal("go")
    .step(
      handler("double", ({ n }: { n: number }) =>
        n === 2 ? Promise.reject(new Error("odd one")) : { n: 2 * n },
      ),
      { retry: { maxAttempts: 1 } },
    );
  const { weir, flow } = agent(async (_, task) => ({
    all: await Promise.all(
      range(4).map((n) =>
        task.runWorkflow(n % 2 ? "child" : child, { n }).then((state) => state.n, reasonOf),
      ),
    ),
  }));
  weir.worker({ workflows: [child], ...QUIET });
  await weir.register(child);
  const run = await weir.dispatch(flow, {});
  await suspended(run);
  expect((await run.status()).status).toBe("waiting_for_workflows");
  for (const { id } of await collect(weir.list({ startedByRunId: run.id }))) {
    await weir.run(id).signal("go");
    await weir
      .run(id)
      .result()
      .catch(() => undefined);
  }
  expect(await run.result()).toEqual({ all: [0, 2, "dependency_failed", 6] });
  expect((await run.status()).budget.usage.startedWorkflows).toBe(4);
});

test("a child counts against the budgets for runs, and one that does not exist is named", async () => {
  const quick = workflow("quick").delay(0);
  const { weir, flow } = agent(async (_, task) => {
    const errors = [];
    for (const target of [quick, quick, "nowhere"])
      errors.push(
        await task.runWorkflow(target, {}).then(
          () => "",
          ({ message }: Error) => message,
        ),
      );
    return { errors };
  });
  for (const [budget, limit] of [
    [{ maxStartedWorkflows: 1 }, "max_started_workflows"],
    [{ maxTreeRuns: 2 }, "max_tree_runs"],
  ] as const) {
    const { errors } = (await weir.execute(flow, {}, { budget })) as { errors: string[] };
    expect(errors).toEqual([
      "",
      expect.stringContaining(limit),
      expect.stringContaining('no workflow "nowhere"'),
    ]);
  }
});

test("a wait for runs takes a quorum, and keys that nobody has dispatched yet", async () => {
  const { weir, flow } = agent(async (_, task) => ({
    got: await task.waitForWorkflows(["a", "b", "c"], { byKey: true, quorum: 2 }),
  }));
  const run = await weir.dispatch(flow, {});
  await suspended(run);
  for (const key of ["c", "a"])
    await weir.signalWithStart(gate, {}, { name: "go", data: { key } }, { idempotencyKey: key });
  expect(await run.result()).toEqual({ got: { a: { key: "a" }, c: { key: "c" } } });
});

test("handlers that wait for each other fail as a deadlock, also with a step's wait in the cycle", async () => {
  const { weir, flow } = agent(({ on }: { on: string }, task) =>
    task.waitForWorkflows([on], { byKey: true }),
  );
  const plain = workflow<{ on: string }>("plain").waitForWorkflow({ stateKey: "on" }, { byKey: true });
  const runs = [
    await weir.dispatch(flow, { on: "b" }, { idempotencyKey: "a" }),
    await weir.dispatch(plain, { on: "c" }, { idempotencyKey: "b" }),
    await weir.dispatch(flow, { on: "a" }, { idempotencyKey: "c" }),
  ];
  await Promise.allSettled(runs.map((run) => run.result()));
  const reasons = await Promise.all(runs.map(async (run) => (await run.status()).failure?.reason));
  expect(reasons).toContain("deadlock");
  expect(reasons.filter((reason) => reason !== "deadlock" && reason !== "dependency_failed")).toEqual([]);
});

test("a cycle is no deadlock while a signal can let one handler go on", async () => {
  const { weir, flow } = agent(({ on, out }: { on: string; out: boolean }, task) =>
    Promise.race([
      task.waitForWorkflows([on], { byKey: true }),
      ...(out ? [task.waitForSignal("out")] : []),
    ]).then(() => ({})),
  );
  const runs = [
    await weir.dispatch(flow, { on: "b", out: true }, { idempotencyKey: "a" }),
    await weir.dispatch(flow, { on: "a", out: false }, { idempotencyKey: "b" }),
  ];
  for (const run of runs) await suspended(run);
  await runs[0]!.signal("out");
  await Promise.all(runs.map((run) => run.result()));
  expect((await runs[1]!.status()).status).toBe("completed");
});

test("cancelling a suspended handler cancels its child and undoes its step", async () => {
  const undone: unknown[] = [];
  const compensation = handler("undo", async (_: object, task) => {
    await task.sleep(1);
    await task.step("refund", () => undone.push(task.undo?.outcomeKnown), { costUnits: 5 });
  });
  const { weir, flow } = agent(
    async (_, task) => (await task.step("pay", () => 1), task.runWorkflow(gate, {})),
    { compensation },
  );
  const run = await weir.dispatch(flow, {}, { budget: { maxCostUnits: 1 } });
  await suspended(run);
  await run.cancel();
  await expect(run.result()).rejects.toThrow("cancelled");
  expect(undone).toEqual([false]);
  await eventually(async () =>
    expect((await collect(weir.list({ startedByRunId: run.id })))[0]?.status).toBe("cancelled"),
  );
});

test("the items of a for-each wait apart, ask one at a time, and count towards its concurrency meanwhile", async () => {
  const each = handler("each", async (_: object, task: Task<string>) =>
    task.ask("ok", { prompt: task.item }),
  );
  const flow = workflow<{ items: string[] }>("review").forEach("items", each, {
    maxConcurrency: 2,
    resultKey: "out",
  });
  const weir = connect(service.grpcAddress);
  weir.worker({ workflows: [flow], concurrency: 1, ...QUIET });
  const run = await weir.dispatch(flow, { items: ["a", "b", "c"] });
  await suspended(run, 2);
  for (const prompt of ["a", "b", "c"]) {
    await eventually(async () => expect((await run.status()).wait?.prompt).toBe(prompt));
    await (prompt === "b" ? run.reject() : run.approve());
  }
  expect((await run.result()).out.results.map(({ output }) => output.approved)).toEqual([true, false, true]);
});

test("a wait inside a step suspends the handler too, and a wait that another replica ends reaches one that is not suspended", async () => {
  const there = await service.replica();
  for (const slots of [1, 256]) {
    const { weir, flow } = agent((_, task) => task.step("tool", () => task.waitForSignal("go")), {}, slots);
    const run = await weir.dispatch(flow, {});
    await (slots === 1 ? suspended(run) : reaches(run, "waiting_for_signal"));
    const { namespace } = weir;
    await connect(there.grpcAddress, { namespace }).run(run.id).signal("go", { n: 1 });
    expect(await run.result()).toEqual({ n: 1 });
  }
});
