import { beforeAll, expect, test } from "@jest/globals";
import {
  BudgetExceededError,
  handler,
  PermanentError,
  StepFailedError,
  type Task,
  workflow,
} from "@weir/sdk";
import { AdminService } from "@weir/sdk/proto";
import { range } from "../support/definitions.js";
import { eventually } from "../support/driver.js";
import { type Service, startService } from "../support/index.js";
import { abortReason, collect, connect, deferred, QUIET, serve, stepsOf } from "./helpers.js";

let service: Service;
beforeAll(async () => void (service = await startService()));

const agent = (run: (state: never, task: Task) => object | Promise<object | undefined>, options = {}) =>
  serve(service.grpcAddress, run, options);

test("a later attempt gets stored results by name and count, whatever was added or reordered", async () => {
  const calls: string[] = [];
  const { weir, flow } = agent(async (_, task) => {
    const step = (name: string) => task.step(name, () => `${name}${calls.push(name)}`);
    if (task.attempt === 1) {
      for (const name of ["a", "b", "a", "a#2"]) await step(name);
      throw new Error("crash");
    }
    return {
      got: [
        await step("new"),
        await step("a#2"),
        await step("b"),
        await step("a"),
        await step("a"),
        await step("a"),
      ],
    };
  });
  expect(await weir.execute(flow, {})).toEqual({ got: ["new5", "a#24", "b2", "a1", "a3", "a6"] });
});

test("a step's id is the same for every try, and differs between steps, items and visits", async () => {
  const ids: string[] = [];
  const each = handler("each", async (_: object, task) => {
    for (let use = 0; use < 2; use++)
      await task.step(
        "s",
        ({ id, attempt }) => (ids.push(id) && attempt === 1 ? Promise.reject(new Error("again")) : null),
        {
          retry: { initialBackoffMs: 1 },
        },
      );
  });
  const count = handler("count", ({ n }: { n: number }) => ({ n: n + 1 }));
  const flow = workflow<{ items: number[]; n: number }>("ids")
    .forEach("items", each, { name: "all" })
    .step(count)
    .repeat("all", { until: "state.n == 2", maxIterations: 2 });
  const weir = connect(service.grpcAddress);
  weir.worker({ workflows: [flow], ...QUIET });
  await weir.execute(flow, { items: [1, 2], n: 0 });
  expect([ids.length, new Set(ids).size]).toEqual([16, 8]);
});

test("the first attempt sees a result as a replay will", async () => {
  const { weir, flow } = agent(async (_, task) => ({
    date: typeof (await task.step("date", () => new Date(0))),
    nothing: typeof (await task.step("nothing", () => undefined)),
    long: await task.step("long", () => 2n ** 70n),
    bad: await task
      .step("bad", () => new Map(), { retry: {} })
      .catch((error: StepFailedError) => [error.permanent, error.message]),
  }));
  expect(await weir.execute(flow, {})).toEqual({
    date: "string",
    nothing: "undefined",
    long: 2n ** 70n,
    bad: [true, expect.stringContaining("an instance of Map")],
  });
});

test("a failure that was caught fails the same way on replay, and one that was not runs again", async () => {
  class Declined extends Error {}
  const calls: string[] = [];
  const caught: unknown[] = [];
  const { weir, flow } = agent(async (_, task) => {
    await task
      .step("primary", () => calls.push("primary") && Promise.reject(new Declined("no funds")))
      .catch((error: StepFailedError) =>
        caught.push([error instanceof StepFailedError, error.errorType, error.message]),
      );
    try {
      await task.step("fallback", () =>
        calls.push("fallback") && task.attempt < 3 ? Promise.reject(new Error("down")) : 1,
      );
    } catch (cause) {
      throw task.attempt === 1 ? new Error("wrapped", { cause }) : new Error("without a cause");
    }
    return {};
  });
  await weir.execute(flow, {});
  expect(calls).toEqual(["primary", "fallback", "fallback", "fallback"]);
  expect(caught).toEqual(Array(3).fill([true, "Declined", "no funds"]));
});

test("a step that always fails uses up its tries in each of the task's attempts, and no more", async () => {
  let calls = 0;
  const { weir, flow } = agent((_, task) =>
    task.step("s", () => Promise.reject(new Error(`call ${++calls}`)), {
      retry: { maxAttempts: 2, initialBackoffMs: 1 },
    }),
  );
  await expect(weir.execute(flow, {})).rejects.toMatchObject({
    failure: { reason: "task_failed", message: "call 6" },
  });
});

test("a permanent error ends the step's tries and the task's attempts, and a retry of the run goes on from that step", async () => {
  const calls: string[] = [];
  const { weir, flow } = agent(async (_, task) => {
    await task.step("a", () => calls.push("a"));
    await task.step("b", () => (calls.push("b") === 2 ? Promise.reject(new PermanentError("no")) : 1), {
      retry: {},
    });
    return {};
  });
  const run = await weir.dispatch(flow, {});
  await expect(run.result()).rejects.toMatchObject({ failure: { message: "no" } });
  await run.retry();
  await run.result();
  expect(calls).toEqual(["a", "b", "b"]);
});

test("attempts count from the last stored step", async () => {
  const { weir, flow } = agent(async (_, task) => {
    for (let turn = 0; turn < task.attempt; turn++) await task.step("turn", () => 1);
    if (task.attempt < 8) throw new Error("crash");
    return { attempt: task.attempt };
  });
  expect(await weir.execute(flow, {})).toEqual({ attempt: 8 });
});

test("branches that end out of order and then use one name keep their own results on replay", async () => {
  const seen: unknown[] = [];
  const { weir, flow } = agent(async (_, task) => {
    const second = deferred();
    const branch = async (name: string, before: Promise<void> | undefined) => {
      await task.step(name, () => before);
      const result = await task.step("model", () => name);
      second.resolve();
      return result;
    };
    seen.push(await Promise.all([branch("slow", second.promise), branch("quick", undefined)]));
    if (task.attempt === 1) throw new Error("crash");
    return {};
  });
  await weir.execute(flow, {});
  expect(seen).toEqual([
    ["slow", "quick"],
    ["slow", "quick"],
  ]);
});

test("steps inside a stored step do not shift the counts of those after it", async () => {
  const { weir, flow } = agent(async (_, task) => {
    const inner = await task.step("tool", () => task.step("model", () => "inner"));
    const outer = await task.step("model", () => `outer ${task.attempt}`);
    if (task.attempt === 1) throw new Error("crash");
    return { inner, outer };
  });
  const run = await weir.dispatch(flow, {});
  expect(await run.result()).toEqual({ inner: "inner", outer: "outer 1" });
  expect((await stepsOf(run)).map(([key]) => key)).toEqual(["tool/model", "tool", "model"]);
});

test("when one of parallel steps fails, the others are stored before the attempt ends", async () => {
  let slowCalls = 0;
  const { weir, flow } = agent(async (_, task) => {
    const failed = deferred();
    const slow = task.step("slow", () =>
      failed.promise.then(() => new Promise((done) => setTimeout(done, 50, ++slowCalls))),
    );
    const quick = task
      .step("quick", () => (task.attempt === 1 ? Promise.reject(new Error("no")) : 0))
      .finally(failed.resolve);
    return { both: await Promise.all([slow, quick]) };
  });
  expect(await weir.execute(flow, {})).toEqual({ both: [1, 0] });
});

test("results of more than a state may hold are stored, and replayed in pages", async () => {
  let calls = 0;
  const { weir, flow } = agent(async (_, task) => {
    let length = 0;
    for (let turn = 0; turn < 6; turn++)
      length += (await task.step("page", () => `${++calls}`.repeat(900_000))).length;
    if (task.attempt === 1) throw new Error("crash");
    return { length, calls };
  });
  expect(await weir.execute(flow, {})).toEqual({ length: 5_400_000, calls: 6 });
});

test.each(["maxCostUnits", "maxTreeCostUnits"])(
  "a step that does not fit %s is never called, and the handler can return its best",
  async (limit) => {
    const left: number[] = [];
    const { weir, flow } = agent(async (_, task) => {
      for (let calls = 0; ; calls++) {
        try {
          await task.step("model", () => task.reportCost(250), { costUnits: 500 });
          left.push(task.budget.costUnitsLeft);
        } catch (error) {
          return { calls, budget: error instanceof BudgetExceededError && error.budget };
        }
      }
    });
    const run = await weir.dispatch(flow, {}, { budget: { [limit]: 1000 } });
    expect(await run.result()).toMatchObject({ calls: 3, budget: { limit: 1000, needed: 1250 } });
    expect(left).toEqual([750, 500, 250]);
    expect((await run.status()).budget.usage).toMatchObject({ costUnits: 750, reservedCostUnits: 0 });
    expect(await stepsOf(run)).toEqual([
      ["model", 250],
      ["model#2", 250],
      ["model#3", 250],
      ["model#4", 0],
    ]);
  },
);

test.each(["maxCostUnits", "maxTreeCostUnits"])(
  "uncaught, it fails the run on %s, and a larger budget goes on from that step",
  async (limit) => {
    let calls = 0;
    const { weir, flow } = agent(async (_, task) => {
      for (let turn = 0; turn < 4; turn++) await task.step("model", () => ++calls, { costUnits: 500 });
      return {};
    });
    const run = await weir.dispatch(flow, {}, { budget: { [limit]: 1000 } });
    await expect(run.result()).rejects.toMatchObject({
      failure: { reason: "budget_exceeded", budget: { limit: 1000, needed: 1500 } },
    });
    expect(calls).toBe(2);
    await run.setBudget({ [limit]: 2000 });
    await run.retry();
    await run.result();
    expect([calls, (await run.status()).budget.usage.costUnits]).toEqual([4, 2000]);
  },
);

test("parallel steps wait for each other's reservations, and do not fail for them", async () => {
  let [running, most] = [0, 0];
  const { weir, flow } = agent(async (_, task) => {
    const call = async () => {
      most = Math.max(most, ++running);
      await new Promise((done) => setTimeout(done, 20));
      running--;
      task.reportCost(1);
    };
    await Promise.all(range(8).map(() => task.step("tool", call, { costUnits: 400 })));
    return {};
  });
  const run = await weir.dispatch(flow, {}, { budget: { maxCostUnits: 1000 } });
  await run.result();
  expect([most, (await run.status()).budget.usage.costUnits]).toEqual([2, 8]);
});

test("the agents of one tree never spend past its limit together", async () => {
  let spent = 0;
  const child = workflow("child").step(
    handler({ name: "spend", costUnits: 30 }, async (_: object, task) => {
      while (await task.step("model", () => (spent += 7), { costUnits: 7 }).catch(() => 0));
    }),
  );
  const parent = workflow<{ items: object[] }>("parent")
    .startWorkflows("items", child, { group: "g" })
    .waitForWorkflowGroup("g", { mode: "any" });
  const weir = connect(service.grpcAddress);
  weir.worker({ workflows: [parent], ...QUIET });
  const run = await weir.dispatch(
    parent,
    { items: range(5).map(() => ({})) },
    { budget: { maxTreeCostUnits: 500 } },
  );
  await run.result();
  await eventually(async () =>
    expect((await run.status()).budget.usage.tree).toMatchObject({ costUnits: 497, reservedCostUnits: 0 }),
  );
  expect(spent).toBe(497);
});

test("steps of many runs share a group's limit, for each value apart", async () => {
  const running = { a: 0, b: 0 };
  const most = { a: 0, b: 0 };
  const { weir, flow } = agent(async ({ who }: { who: "a" | "b" }, task) => {
    const call = async () => {
      most[who] = Math.max(most[who], ++running[who]);
      await new Promise((done) => setTimeout(done, 40));
      running[who]--;
    };
    await Promise.all(
      range(3).map(() => task.step("call", call, { limitGroup: "llm", limitGroupValue: who })),
    );
    return {};
  });
  await weir.call(AdminService.method.setLimit, {
    limit: { scope: { scope: { case: "group", value: "llm" } }, maxTasks: 2 },
  });
  await Promise.all(range(6).map((n) => weir.execute(flow, { who: n % 2 ? "a" : "b" })));
  expect(most).toEqual({ a: 2, b: 2 });
});

test("a step cannot wait for room inside one that holds some", async () => {
  const { weir, flow } = agent(
    (_, task) => task.step("outer", () => task.step("inner", () => ({}), { costUnits: 1 }), { costUnits: 1 }),
    {
      retry: { maxAttempts: 1 },
    },
  );
  await expect(weir.execute(flow, {})).rejects.toThrow(
    '"inner" cannot wait, reserve or join a group inside "outer"',
  );
});

test("a step that ends after its run was cancelled is charged what it cost, and is not stored", async () => {
  const began = deferred();
  const { weir, flow } = agent(async (_, task) => {
    await task.step(
      "model",
      () => (began.resolve(), abortReason(task.signal).then(() => task.reportCost(120))),
      { costUnits: 500 },
    );
    return {};
  });
  const run = await weir.dispatch(flow, {});
  await began.promise;
  expect((await run.cancel()).budget.usage.reservedCostUnits).toBe(500);
  await eventually(async () =>
    expect((await run.status()).budget.usage).toMatchObject({ costUnits: 120, reservedCostUnits: 0 }),
  );
  const ends = (await collect(run.history())).flatMap(({ kind }) =>
    kind.case === "handlerStepEnded" ? [kind.value.outcome.case] : [],
  );
  expect(ends).toEqual([undefined]);
});

test("a paused run begins no further step, and its handler gives up its slot", async () => {
  const [began, paused] = [deferred(), deferred()];
  const calls: number[] = [];
  const { weir, flow } = agent(async (_, task) => {
    for (const turn of range(3))
      await task.step("turn", () => (calls.push(turn), began.resolve(), paused.promise));
    return {};
  });
  const run = await weir.dispatch(flow, {});
  await began.promise;
  await run.pause();
  paused.resolve();
  await eventually(async () => expect((await run.status()).tasks?.leasedCount).toBe(0));
  expect(calls).toEqual([0]);
  await run.resume();
  await run.result();
  expect(calls).toEqual([0, 1, 2]);
});

test("a worker that stops hands an agent over between two steps", async () => {
  const began = deferred();
  const calls: number[] = [];
  const { weir, flow, worker } = agent(async (_, task) => {
    for (const turn of range(3))
      await task.step(
        "turn",
        () => (calls.push(turn), began.resolve(), new Promise((done) => setTimeout(done, 50))),
        { costUnits: 1 },
      );
    return { attempt: task.attempt };
  });
  const run = await weir.dispatch(flow, {});
  await began.promise;
  await worker.stop();
  expect(calls).toEqual([0]);
  weir.worker({ workflows: [flow], ...QUIET });
  expect(await run.result()).toEqual({ attempt: 1 });
  expect([calls, (await run.status()).budget.usage.costUnits]).toEqual([[0, 1, 2], 3]);
});

test("steps go on through the restart of their replica, each called and charged once", async () => {
  const own = await service.replica();
  let calls = 0;
  const { weir, flow } = serve(own.grpcAddress, async (_, task) => {
    for (const turn of range(6))
      await task.step(
        "turn",
        async () => (calls++, task.stream.write(turn), turn === 2 && void own.kill().then(() => own.start())),
        { costUnits: 2 },
      );
    return {};
  });
  const run = await weir.dispatch(flow, {});
  const chunks = (await collect(run.stream())).map(({ chunk }) => chunk);
  expect([calls, chunks, (await run.status()).budget.usage.costUnits]).toEqual([6, range(6), 12]);
});
