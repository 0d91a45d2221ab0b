import { Code } from "@connectrpc/connect";
import { beforeAll, expect, test } from "@jest/globals";
import { FailureReason, GateAnswer, GateKind, RunStatus } from "@weir/sdk/proto";
import { AT_ONCE, delay, signal, task, workflow } from "../support/definitions.js";
import { byId, Driver, refusal, stateOf } from "../support/driver.js";
import { type Service, startService } from "../support/service.js";

let service: Service;
beforeAll(async () => void (service = await startService()));

test("conditions skip, repeat and branch, and a bad one is refused at dispatch", async () => {
  const weir = new Driver(service);
  const run = await weir.dispatch(
    workflow([
      { ...task("skipped"), when: "has(state.n)" },
      task("count"),
      { repeat: { fromStep: "count", until: "state.n >= 2", maxIterations: 2 } },
      { branch: { cases: [{ when: "state.n == 2", nextStep: "_end" }] } },
      signal("never"),
    ]),
  );
  for (const n of [1, 2]) await weir.work("count", { n });
  expect(await weir.result(run)).toEqual({ n: 2 });
  expect(await weir.eventsOf(run, "stepSkipped")).toHaveLength(1);
  const error = await refusal(weir.dispatch(workflow([{ ...task("a"), when: "n >" }])), Code.InvalidArgument);
  expect(error.message).toContain("steps[0].when");
});

test("a long loop with no task runs to its cap", async () => {
  const loop = { repeat: { fromStep: "0", while: "true", maxIterations: 3000 } };
  const run = await new Driver(service).outcome([delay("0s"), loop]);
  expect([run.failure?.reason, run.budget?.usage?.transitions]).toEqual([
    FailureReason.TOO_MANY_ITERATIONS,
    5999,
  ]);
});

test("parallel tasks go to different workers, and merge in the order listed", async () => {
  const weir = new Driver(service);
  const tasks = [{ handler: "a" }, { handler: "b", queue: "gpu" }];
  const run = await weir.dispatch(workflow([{ parallel: { tasks } }]));
  const b = await weir.lease("b", { queue: "gpu" });
  const a = await weir.lease("a");
  await weir.complete(b, { by: "b" });
  await weir.complete(a, { by: "a", a: 1 });
  expect(await weir.result(run)).toEqual({ by: "b", a: 1 });
});

test("a nested workflow's failure reaches its parent, and a retry runs another", async () => {
  const weir = new Driver(service);
  const definition = { name: "inner", steps: [task("inner")] };
  const run = await weir.dispatch(
    workflow([{ runWorkflow: { definition, inputKey: "in", resultKey: "out" } }]),
    {
      in: { v: 1 },
    },
  );
  const leased = await weir.lease("inner");
  await weir.fail(leased);
  expect((await weir.failure(run)).dependencyIds).toEqual([leased.runId]);
  await weir.workflows.retryRun(byId(run));
  expect((await weir.work("inner", { w: 2 })).runId).not.toBe(leased.runId);
  expect((await weir.result(run)).out).toEqual({ v: 1, w: 2 });
});

test("a parent's cancellation reaches its nested workflow", async () => {
  const weir = new Driver(service);
  const run = await weir.dispatch(
    workflow([{ runWorkflow: { definition: { name: "inner", steps: [task("inner")] } } }]),
  );
  const { runId } = await weir.lease("inner");
  await weir.workflows.cancelRun(byId(run));
  expect((await weir.ended({ id: runId })).status).toBe(RunStatus.CANCELLED);
});

test("an approval escalates after its timeout, and an answer counts once", async () => {
  const weir = new Driver(service);
  const run = await weir.dispatch(
    workflow([
      { name: "lead", gate: { kind: "GATE_KIND_APPROVAL" }, timeout: "0.2s", onTimeout: "boss" },
      { name: "boss", gate: { kind: "GATE_KIND_DECISION", prompt: "Ship?", onReject: "_end" } },
      signal("never"),
    ]),
  );
  const { wait } = await weir.until(run, ({ currentStep }) => currentStep === "boss");
  expect(wait).toMatchObject({ gateKind: GateKind.DECISION, prompt: "Ship?" });
  const late = { ...byId(run), answer: GateAnswer.APPROVE, step: "lead" };
  await refusal(weir.workflows.answerGate(late), Code.FailedPrecondition);
  const reject = () =>
    weir.workflows.answerGate({
      ...byId(run),
      answer: GateAnswer.REJECT,
      visitId: wait?.visitId,
      answerId: "1",
    });
  expect([(await reject()).duplicate, (await reject()).duplicate]).toEqual([false, true]);
  expect(await weir.result(run)).toEqual({ boss: { approved: false, data: {} } });
});

test("a timeout without a step to go to, and a deadline even when paused, fail the run", async () => {
  const weir = new Driver(service);
  const waiting = await weir.dispatch(workflow([{ ...signal("never"), timeout: "0.1s" }]));
  const paused = await weir.dispatch(workflow([task("unserved")], { timeout: "4s" }));
  expect((await weir.workflows.pauseRun(byId(paused))).run?.deadlineTime).toBeDefined();
  for (const run of [waiting, paused]) expect((await weir.failure(run)).reason).toBe(FailureReason.TIMED_OUT);
});

test("a cancelled run undoes its steps in reverse, with its budget spent, before its waiters hear", async () => {
  const weir = new Driver(service);
  const undoable = (name: string) => ({ ...task(name), compensation: { handler: "undo", retry: AT_ONCE } });
  const steps = [undoable("reserve"), undoable("charge"), signal("never")];
  const run = await weir.dispatch(workflow(steps, { budget: { maxCostUnits: 2 } }));
  const waiter = await weir.dispatch(workflow([{ waitForWorkflow: { runId: run.id } }]));
  await weir.work("reserve", { seat: 1 });
  await weir.work("charge", { payment: 2 });
  expect((await weir.workflows.cancelRun(byId(run))).run?.status).toBe(RunStatus.COMPENSATING);
  await weir.fail(await weir.lease("undo"), { permanent: false });
  expect((await weir.work("undo")).itemJson).toBe('{"payment":2}');
  expect((await weir.get(waiter)).status).toBe(RunStatus.WAITING_FOR_WORKFLOWS);
  expect((await weir.work("undo")).itemJson).toBe('{"seat":1}');
  expect(await weir.ended(run)).toMatchObject({
    status: RunStatus.CANCELLED,
    compensation: { undoneCount: 2 },
  });
  expect((await weir.failure(waiter)).reason).toBe(FailureReason.DEPENDENCY_FAILED);
});

test("a paused run takes results and signals, and leases nothing until it is resumed", async () => {
  const weir = new Driver(service);
  const run = await weir.dispatch(workflow([task("a"), signal("go"), task("b")]));
  const leased = await weir.lease("a");
  await weir.workflows.pauseRun(byId(run));
  await weir.complete(leased, { a: 1 });
  expect((await weir.signal(run, "go", { go: 1 })).run?.status).toBe(RunStatus.PAUSED);
  expect(await weir.poll("b")).toEqual([]);
  await weir.workflows.resumeRun(byId(run));
  expect(stateOf(await weir.work("b"))).toEqual({ a: 1, go: 1 });
});
