import { setTimeout as sleep } from "node:timers/promises";
import { beforeAll, describe, expect, test } from "@jest/globals";
import { eventually } from "../../integration-tests/support/driver.js";
import { type Service, startService, stubs } from "../../integration-tests/support/index.js";
import { type Client, EACH_DRIVER, type Fields } from "./support/driver.js";
import {
  ATTEMPT,
  chunksOf,
  digestOf,
  fail,
  HOLD,
  parallel,
  type Scripted,
  type ScriptOptions,
  startScript,
  step,
  streamOf,
  trying,
  value,
  write,
} from "./support/scripts.js";
import { serve } from "./support/workflows.js";

const CRASH_ONCE = fail("crash", { times: 1 });

let service: Service;
beforeAll(async () => {
  service = await startService();
});

describe.each(EACH_DRIVER)("%s", (_name, driver) => {
  let client: Client;
  beforeAll(async () => {
    client = await driver.connect(service.grpcAddress);
  });
  const begin = (script: Fields[], options?: ScriptOptions): Promise<Scripted> =>
    startScript({ service, driver, client }, script, options);

  test("a replay finds steps by name and count, under the same keys and ids in every SDK", async () => {
    const names = ["a", "b", "a", "a#2", "é/%:~"];
    const keys = ["a", "b", "a#2", "a%232", "é%2F%25%3A%7E"];
    const agent = await begin([
      ...names.map((name, n) => step(name, [value(n), ATTEMPT])),
      CRASH_ONCE,
      step("a", [ATTEMPT]),
    ]);
    expect(await agent.results()).toEqual([...names.map((_, n) => [n, 1]), null, [2]]);
    expect(await agent.keys()).toEqual([...keys, "a#3"]);
    const called = driver.seen("called", agent.runId);
    expect(called.map(({ stepId }) => stepId)).toEqual(
      [...keys, "a#3"].map((key) => `${called[0]?.taskId}-${digestOf(key)}`),
    );
  });

  test("parallel steps run at once, and the steps inside each are counted apart", async () => {
    const tool = (name: string): Fields => step(name, [step("model", [HOLD]), step("model", [value(name)])]);
    const agent = await begin([parallel(tool("x"), tool("y")), CRASH_ONCE, step("model", [ATTEMPT])]);
    await driver.sees(2, "started", agent.runId);
    await client("release", { runId: agent.runId });
    expect(await agent.results()).toEqual([["x", "y"].map((name) => [[{ held: true }], [name]]), null, [2]]);
    expect((await agent.keys()).sort()).toEqual([
      "model",
      "x",
      "x/model",
      "x/model#2",
      "y",
      "y/model",
      "y/model#2",
    ]);
    expect(agent.calls()).toHaveLength(7);
  });

  test("results too large for one page are all replayed", async () => {
    const text = "x".repeat(900_000);
    const pages = ["a", "b", "c", "d", "e", "f"].map((name) => step(name, [{ do: "load", name: "text" }]));
    const agent = await begin([trying(...pages, fail("drop the results")), { do: "signal", name: "go" }], {
      slots: 0,
    });
    const { runId } = agent;
    await client("writeArtifact", { runId, name: "text", text, contentType: "text/plain" });
    await serve(client, agent.workflow, 1);
    await agent.suspended();
    await client("signal", { runId, name: "go", dataJson: "{}" });
    expect(await agent.results()).toMatchObject([
      { message: expect.stringContaining("drop the results") },
      {},
    ]);
    expect(agent.calls()).toHaveLength(6);
  });

  test("a step's tries share its id and its inner steps, and use no attempt of the task", async () => {
    const flaky = step("s", [step("inner"), fail("again", { times: 2 })], { maxAttempts: 3 });
    const agent = await begin([flaky, ATTEMPT]);
    expect(await agent.results()).toEqual([[[], null], 1]);
    expect(await agent.keys()).toEqual(["s/inner", "s", "s~pause", "s~2", "s~2~pause", "s~3"]);
    const tries = driver.seen("called", agent.runId).filter(({ name }) => name === "s");
    const id = `${tries[0]?.taskId}-${digestOf("s")}`;
    expect(tries.map(({ attempt, stepId }) => [attempt, stepId])).toEqual([1, 2, 3].map((n) => [n, id]));
  });

  test("a step that always fails uses its tries in each of the task's attempts, and no more", async () => {
    const agent = await begin([step("s", [fail("down")], { maxAttempts: 2 })]);
    await expect(agent.results()).rejects.toMatchObject({
      reason: "task_failed",
      message: expect.stringContaining("down"),
    });
    expect(agent.calls()).toHaveLength(6);
  });

  test("a failure that was caught is replayed, and one that was not runs again", async () => {
    const agent = await begin([
      trying(step("primary", [fail("no funds", { times: 1 })])),
      step("outer", [step("fallback", [fail("down", { times: 2 }), ATTEMPT])]),
    ]);
    expect(await agent.results()).toEqual([
      { error: "step", step: "primary", message: "no funds", permanent: false, reason: "" },
      [[null, 3]],
    ]);
    expect(agent.calls().join(" ")).toBe("primary outer fallback outer fallback outer fallback");
  });

  test("a permanent error ends the tries and the attempts, and a retry of the run goes on from that step", async () => {
    const agent = await begin([
      step("a"),
      step("b", [fail("no", { permanent: true, times: 1 })], { maxAttempts: 3 }),
    ]);
    await expect(agent.results()).rejects.toMatchObject({ reason: "task_failed" });
    await stubs(service).workflows.retryRun({ run: agent.run });
    expect([await agent.results(), agent.calls()]).toEqual([
      [[], [null]],
      ["a", "b", "b"],
    ]);
  });

  test("a reported cost replaces the reservation, and a step that does not fit is refused uncalled", async () => {
    const model = (...costs: number[]): Fields =>
      step(
        "model",
        costs.map((units) => ({ do: "cost", units })),
        { costUnits: 300 },
      );
    const left = { do: "budget" };
    const script = [
      model(40, 60),
      left,
      model(0),
      left,
      model(),
      left,
      model(200, 150),
      left,
      trying(model()),
    ];
    const agent = await begin(script, { budget: { maxCostUnits: 1000 } });
    const results = await agent.results();
    expect(results.filter((result) => typeof result === "number")).toEqual([900, 900, 600, 250]);
    expect(results.at(-1)).toEqual({
      error: "budget",
      budget: { limitName: "max_cost_units", limit: 1000, needed: 1050 },
    });
    expect(agent.calls()).toHaveLength(4);
    expect((await agent.status())?.budget?.usage).toMatchObject({ costUnits: 750n, reservedCostUnits: 0n });
  });

  test("a step whose cost fails the run is stored first, and so paid for once", async () => {
    const body = [write("a"), write("b"), { do: "cost", units: 100 }];
    const agent = await begin([step("model", body, { costUnits: 40 })], { budget: { maxCostUnits: 50 } });
    await eventually(async () => expect((await agent.status())?.failure?.budget?.needed).toBe(100n));
    await stubs(service).workflows.setBudget({ run: agent.run, budget: { maxCostUnits: 100n } });
    await stubs(service).workflows.retryRun({ run: agent.run });
    await agent.results();
    expect([agent.calls(), (await agent.status())?.budget?.usage?.costUnits]).toEqual([["model"], 100n]);
  });

  test("a cost beyond the reservation is heard of while its step runs, and the breach counts both", async () => {
    const model = step("model", [{ do: "cost", units: 99 }, HOLD], { costUnits: 5 });
    const agent = await begin([model], { budget: { maxCostUnits: 12 } });
    await eventually(async () => expect((await agent.status())?.failure?.budget?.needed).toBe(99n));
  });

  test.each([
    ["a wrong use of the SDK", { do: "sleep", ms: 1 }],
    ["an artifact that does not fit", { do: "save", name: "a", text: "too long" }],
  ])("%s inside a step is not paid for again", async (_, action) => {
    const agent = await begin([step("model", [action], { costUnits: 5 })], {
      budget: { maxArtifactBytes: 1 },
    });
    await expect(agent.results()).rejects.toThrow();
    expect(agent.calls()).toEqual(["model"]);
  });

  test("a refusal that is not caught fails the run, and a larger budget goes on from that step", async () => {
    const script = ["a", "b", "c"].map((name) => step(name, [], { costUnits: 500 }));
    const agent = await begin(script, { budget: { maxCostUnits: 1000 } });
    await expect(agent.results()).rejects.toMatchObject({
      reason: "budget_exceeded",
      budget: { limit: 1000, needed: 1500 },
    });
    expect(agent.calls()).toEqual(["a", "b"]);
    await stubs(service).workflows.setBudget({ run: agent.run, budget: { maxCostUnits: 1500n } });
    await stubs(service).workflows.retryRun({ run: agent.run });
    await agent.results();
    expect([agent.calls(), (await agent.status())?.budget?.usage?.costUnits]).toEqual([
      ["a", "b", "c"],
      1500n,
    ]);
  });

  test("steps share a group's limit, for each value apart", async () => {
    const limitGroup = `llm-${driver.name}`;
    await stubs(service).admin.setLimit({
      limit: { scope: { scope: { case: "group", value: limitGroup } }, maxTasks: 1 },
    });
    const call = (limitGroupValue: string): Promise<Scripted> =>
      begin([step("call", [HOLD], { limitGroup, limitGroupValue })]);
    const first = await call("a");
    await driver.sees(1, "started", first.runId);
    const [same, other] = [await call("a"), await call("b")];
    for (const { runId } of [same, other]) await client("release", { runId });
    await other.results();
    expect(same.calls()).toEqual([]);
    await client("release", { runId: first.runId });
    await same.results();
  });

  test("a step cannot wait inside one that holds a reservation", async () => {
    const agent = await begin([step("outer", [trying({ do: "sleep", ms: 1 })], { costUnits: 1 })]);
    expect(await agent.results()).toEqual([
      [{ error: "other", message: expect.stringContaining('inside "outer"') }],
    ]);
  });

  test("a worker killed inside a step pays its reservation, loses its chunks, and repeats no earlier step", async () => {
    const script = [
      step("first", [write("kept")], { costUnits: 10 }),
      step("second", [write("reply"), HOLD], { costUnits: 100 }),
    ];
    const agent = await begin(script, { task: { lease: "1.5s" }, slots: 0 });
    const { runId, workflow } = agent;
    const doomed = driver.another();
    const live = streamOf(client, runId);
    await serve(await doomed.connect(service.grpcAddress), workflow);
    await driver.sees(2, "item", runId);
    await doomed.kill();
    await client("release", { runId });
    await serve(client, workflow);
    const items = await live;
    expect(chunksOf(items)).toEqual(["kept", "reply", "retracted", "reply"]);
    expect(items.map(({ part }) => part === items[1]?.part)).toEqual([false, true, true, false]);
    expect(chunksOf(await streamOf(client, runId))).toEqual(["kept", "reply"]);
    expect([agent.calls(), (await agent.status())?.budget?.usage?.costUnits]).toEqual([["second"], 210n]);
  });

  test("a worker that stops hands its task over between two steps", async () => {
    const agent = await begin([trying(step("a", [HOLD]), step("b")), ATTEMPT]);
    const { runId, workflow } = agent;
    await driver.sees(1, "started", runId);
    const stopped = agent.stop();
    // Nothing shows that a stop has begun, and the driver may take up the next request sooner.
    await sleep(300);
    await client("release", { runId });
    await stopped;
    expect(agent.calls()).toEqual(["a"]);
    await serve(client, workflow);
    expect(await agent.results()).toEqual([[[{ held: true }], []], 1]);
    expect([agent.calls(), driver.seen("caught", runId)]).toEqual([["a", "b"], []]);
  });

  test("a paused run begins no further step, and its handler gives up its slot", async () => {
    const agent = await begin([step("a", [HOLD]), step("b"), ATTEMPT], { slots: 1 });
    const { run, runId } = agent;
    await driver.sees(1, "started", runId);
    await stubs(service).workflows.pauseRun({ run });
    await client("release", { runId });
    await eventually(async () => expect((await agent.status())?.tasks?.leasedCount).toBe(0));
    expect(agent.calls()).toEqual(["a"]);
    await stubs(service).workflows.resumeRun({ run });
    expect([(await agent.results()).at(-1), agent.calls()]).toEqual([1, ["a", "b"]]);
  });

  test("steps and a reader go on through the restart of their replica, each step called and charged once", async () => {
    const replica = await service.replica();
    const own = await driver.connect(replica.grpcAddress);
    const turns = [0, 1, 2].map((n) =>
      step("turn", [write(n), ...(n === 1 ? [HOLD] : [])], { costUnits: 2 }),
    );
    const agent = await startScript({ service, driver, client: own }, [...turns, ATTEMPT]);
    const { runId } = agent;
    const live = streamOf(own, runId);
    await driver.sees(2, "item", runId);
    await replica.kill();
    await own("release", { runId });
    await replica.start();
    expect([chunksOf(await live), (await agent.results()).at(-1)]).toEqual([[0, 1, 2], 1]);
    expect([agent.calls().length, (await agent.status())?.budget?.usage?.costUnits]).toEqual([3, 6n]);
    await agent.stop();
    await replica.stop();
  }, 60_000);
});
