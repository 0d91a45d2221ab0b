import { beforeAll, expect, test } from "@jest/globals";
import { handler, type Task, workflow } from "@weir/sdk";
import { AdminService, MonitorService, WatchRunsRequestSchema, WorkflowService } from "@weir/sdk/proto";
import { runProgram } from "../examples/run-program.js";
import { eventually } from "../support/driver.js";
import { type Service, startService } from "../support/index.js";
import { collect, connect, QUIET, reaches } from "./helpers.js";
import { Relay } from "./relay.js";

let service: Service;
beforeAll(async () => {
  service = await startService();
});

const parked = workflow("parked").waitForSignal("go");

async function relayed(options = {}) {
  const relay = await Relay.to(service.grpcAddress);
  return { relay, weir: connect(relay.address, options) };
}

test("answers each kind of gate, once even if the answer is lost", async () => {
  const { relay, weir } = await relayed();
  const flow = workflow("gates")
    .timeout(3_600_000)
    .waitForApproval("first", { prompt: "Go?", timeoutMs: 3_600_000 })
    .waitForApproval("second")
    .waitForInput("form")
    .waitForDecision("last", { onReject: "_end" });
  const run = await weir.dispatch(flow, {});
  const { wait, deadlineTime, rootRunId } = await run.status();
  expect(wait).toMatchObject({
    type: "gate",
    gateKind: "approval",
    prompt: "Go?",
    timeoutTime: expect.any(Date),
  });
  expect([deadlineTime, rootRunId]).toEqual([expect.any(Date), run.id]);

  relay.spoil("AnswerGate", "lose the answer");
  expect(await run.approve()).toMatchObject({ duplicate: false, run: { currentStep: "second" } });
  await expect(run.approve({}, { step: "first" })).rejects.toMatchObject({ code: "failed_precondition" });
  await run.approve({ by: "a" }, { step: "second", answerId: "a" });
  expect(await run.approve({}, { answerId: "a" })).toMatchObject({ duplicate: true });
  await run.provideInput({ n: 1 }, { step: "form" });
  await run.status();
  await run.reject({ why: "no" });
  expect(await run.result()).toEqual({
    first: { approved: true, data: {} },
    second: { approved: true, data: { by: "a" } },
    form: { n: 1 },
    last: { approved: false, data: { why: "no" } },
  });
});

test("a handle answers the visit that it last showed, and a second answer passes no other", async () => {
  const weir = connect(service.grpcAddress);
  const flow = workflow("loop")
    .waitForApproval("ok")
    .branch([{ when: "true", nextStep: "ok" }]);
  const run = await weir.dispatch(flow, {});
  const refused = (answer: Promise<unknown>) =>
    expect(answer).rejects.toMatchObject({ code: "failed_precondition" });
  await run.approve({}, { step: "ok" });
  await refused(run.approve({}, { step: "ok" }));

  await run.status();
  const { run: next } = await run.approve();
  await run.signal("other");
  await run.pause();
  await run.resume();
  await run.setBudget({ maxTransitions: 100 });
  for await (const event of run.events()) if (event.kind.case === "budgetChanged") break;
  await refused(run.approve());
  await run.approve({}, { visitId: next.wait?.visitId });

  await reaches(run, "waiting_for_signal");
  await run.approve();
  await refused(run.approve());
  expect((await collect(run.history())).filter(({ kind }) => kind.case === "gateAnswered")).toHaveLength(4);
});

test("an answer to a deleted run does not pass the gate of the next run with its key", async () => {
  const weir = connect(service.grpcAddress);
  const flow = workflow("once").waitForApproval("ok");
  const { id } = await weir.dispatch(flow, {}, { idempotencyKey: "k" });
  const run = weir.runByKey("k");
  await run.status();
  await run.cancel();
  await eventually(() => weir.call(AdminService.method.deleteRun, { run: { case: "runId", value: id } }));
  await weir.dispatch(flow, {}, { idempotencyKey: "k" });
  await expect(run.approve()).rejects.toThrow("not at the visit");
});

test("pauses and resumes, and cancels a tree", async () => {
  const weir = connect(service.grpcAddress);
  const flow = workflow<{ items: number[] }>("parent").waitForSignal("go").startWorkflows("items", parked);
  const run = await weir.dispatch(flow, { items: [1] });
  await run.pause();
  expect((await run.signal("go")).run.status).toBe("paused");
  await run.resume();
  const child = weir.run((await run.result()).started_workflow_ids[0]!);
  await run.cancel("enough", { cascade: true });
  expect(await reaches(child, "cancelled")).toMatchObject({ rootRunId: run.id });
});

test("signal-with-start starts one run and stores one signal, even if the answer is lost", async () => {
  const { relay, weir } = await relayed();
  relay.spoil("Dispatch", "lose the answer");
  const run = await weir.signalWithStart(parked, {}, { name: "other" }, { idempotencyKey: "k" });
  expect(run.duplicateSignal).toBe(false);
  const kinds = (await collect(run.history())).map(({ kind }) => kind.case);
  expect(kinds.filter((kind) => kind === "signalReceived")).toHaveLength(1);
  await expect(weir.signalWithStart(parked, {}, { name: "go" }, {} as never)).rejects.toThrow(
    "idempotencyKey",
  );
});

test("reads a live run's history by pages, and starts a broken export afresh", async () => {
  const { relay, weir } = await relayed({ watchSilenceMs: 2000 });
  const run = await weir.dispatch(parked, { big: 2n ** 70n });
  for (const name of "abc") await run.signal(name);
  const { sequence, definitionHash } = await run.status();
  const events = await collect(run.history({ afterSequence: 1, pageSize: 2 }));
  expect(events.map((event) => Number(event.sequence))).toEqual(
    Array.from({ length: sequence - 1 }, (_, n) => n + 2),
  );
  expect(relay.calls.filter(({ method }) => method === "ListEvents").length).toBeGreaterThan(1);

  relay.spoil("ExportRun", "freeze after one message");
  const exported = await run.export();
  expect(exported).toContain(`"state":{"big":${2n ** 70n}}`);
  expect(JSON.parse(exported)).toMatchObject({
    definition_hash: definitionHash,
    events: { length: sequence },
  });
});

test("watchRuns resumes from its cursor, and misses no run", async () => {
  const { relay, weir } = await relayed({ watchSilenceMs: 2000 });
  relay.spoil("WatchRuns", "freeze after one message");
  const watch = weir.watchRuns({ statuses: ["completed"] });
  const opened = (await watch.next()).value!;
  await weir.dispatch(parked, {});
  const run = await weir.signalWithStart(parked, {}, { name: "go" }, { idempotencyKey: "k" });
  for await (const { runs } of watch) {
    if (runs.length === 0) continue;
    expect(runs[0]).toMatchObject({ id: run.id, status: "completed" });
    break;
  }
  const cursors = relay.requests("WatchRuns", WatchRunsRequestSchema).map(({ cursor }) => cursor);
  expect(cursors.slice(0, 2)).toEqual(["", opened.cursor]);
});

test("calls any method, with retries unless a repeat could do harm", async () => {
  const { relay, weir } = await relayed();
  const run = await weir.dispatch(parked, {});
  await run.signal("go");
  const request = { run: { case: "runId", value: run.id } } as const;
  const { getRun, watchRun } = WorkflowService.method;

  relay.spoil("GetRun", "refuse");
  relay.spoil("WatchRun", "refuse");
  expect((await weir.call(getRun, request)).run?.id).toBe(run.id);
  expect((await collect(weir.stream(watchRun, request))).at(-1)?.run?.id).toBe(run.id);

  relay.spoil("GetRun", "refuse");
  relay.spoil("CreateToken", "refuse");
  await expect(weir.call(getRun, request, { retry: false })).rejects.toMatchObject({ code: "unavailable" });
  await expect(weir.call(AdminService.method.createToken, {})).rejects.toMatchObject({ code: "unavailable" });
  await expect(weir.call(MonitorService.method.watchRuns as never, {})).rejects.toThrow(
    "takes a unary method",
  );
});

const trace = (digit: string) => `00-${digit.repeat(32)}-${digit.repeat(16)}-01`;

test("dispatches share a request only if they share a trace context", async () => {
  let current: string | undefined = trace("a");
  const { relay, weir } = await relayed({ traceparent: () => current });
  const runs = [
    weir.dispatch(parked, {}),
    weir.dispatch(parked, {}),
    weir.dispatch(parked, {}, { traceparent: trace("b") }),
  ];
  current = undefined;
  await Promise.all([...runs, weir.dispatch(parked, {})]);
  expect(relay.calls.map(({ method, headers }) => `${method} ${headers.traceparent}`).sort()).toEqual([
    `Batch ${trace("a")}`,
    `Dispatch ${trace("b")}`,
    "Dispatch undefined",
  ]);
  await expect(weir.dispatch(parked, {}, { traceparent: "x" })).rejects.toMatchObject({
    code: "invalid_argument",
  });
});

test("a task carries the trace context of its run's dispatch", async () => {
  const weir = connect(service.grpcAddress);
  const flow = workflow("traced").step(
    handler("look", (_state: object, task: Task) => ({ seen: task.traceparent })),
  );
  weir.worker({ workflows: [flow], ...QUIET });
  expect(await weir.execute(flow, {})).toEqual({});
  // The trace is the caller's; the span may be one of the service's own.
  expect((await weir.execute(flow, {}, { traceparent: trace("c") })).seen).toContain("c".repeat(32));
});

test("takes the token and the namespace from the environment, unless options name them", async () => {
  const relay = await Relay.to(service.grpcAddress);
  const program = `
    const { Weir } = require("@weir/sdk");
    const ask = (weir) => weir.run("none").status().catch(() => weir.close());
    ask(new Weir()).then(() => ask(new Weir({ token: "own", namespace: "mine" })));`;
  await runProgram(process.execPath, ["-e", program], {
    WEIR_ADDRESS: relay.address,
    WEIR_TOKEN: "t",
    WEIR_NAMESPACE: "n",
  });
  expect(relay.calls.map(({ headers }) => [headers.authorization, headers["weir-namespace"]])).toEqual([
    ["Bearer t", "n"],
    ["Bearer own", "mine"],
  ]);
});
