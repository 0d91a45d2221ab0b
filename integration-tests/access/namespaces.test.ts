import { beforeAll, expect, test } from "@jest/globals";
import {
  AdminService,
  GateAnswer,
  RunRight,
  StepState,
  type LeasedTask,
  Role,
  type Run,
  RunStatus,
  WorkflowService,
} from "@weir/sdk/proto";
import { task, workflow } from "../support/definitions.js";
import { byId, byKey, byName, eventually, inline, PATIENCE } from "../support/driver.js";
import { all, attempt, bearing, type Clients, startSecured } from "./secured.js";

const { method: rpc } = WorkflowService;
const KEY = "order-1";
const poll = { workerId: "blue-worker", handlers: [{ name: "pay" }] };

let blue: Clients;
let green: Clients;
let run: Run;
let hash: string;
let leased: LeasedTask;

beforeAll(async () => {
  const { service, root, grant } = await startSecured();
  blue = root;
  green = bearing(service, (await grant([Role.ADMIN], ["green"])).secret, "green");
  hash = (await blue.registerWorkflow({ definition: workflow([task("pay")], { name: "orders" }) }))
    .definitionHash;
  run = (await blue.dispatch({ ...byName("orders"), idempotencyKey: KEY })).run!;
  leased = (await blue.pollTasks({ ...poll, wait: PATIENCE })).tasks[0]!;
  await blue.dispatch(byName("orders"));
  await blue.setLimit({ limit: { scope: { scope: { case: "group", value: "bank" } }, maxTasks: 1 } });
});

/** What green hears about blue's `real` must be what it hears about something that exists nowhere. */
async function expectHidden(real: string, probe: (name: string) => Promise<object>) {
  const heard = async (name: string) => JSON.stringify(await probe(name)).replaceAll(name, "?");
  const answer = await heard(real);
  expect(answer).toBe(await heard("f".repeat(real.length)));
  return answer;
}

const NAMING_A_RUN = [...WorkflowService.methods, ...AdminService.methods].filter(
  ({ input }) => input.field.runId,
);

test.each(NAMING_A_RUN.map((method) => [method.name, method] as const))(
  "%s finds no foreign run",
  async (_, method) => {
    const fields = { name: "go", budget: {}, answer: GateAnswer.APPROVE, rights: [RunRight.STATUS] };
    const ask = (ref: object) => attempt(green, method, { ...fields, ...ref });
    expect(await expectHidden(run.id, (id) => ask(byId({ id })))).toContain("NotFound");
    expect(await expectHidden(KEY, (key) => ask(byKey(key)))).toContain("NotFound");
  },
);

test("nor does a Batch", async () => {
  const ask = (id: string) =>
    all(green.batch({ calls: [{ call: { case: "getRun", value: byId({ id }) } }] }));
  expect(await expectHidden(run.id, ask)).toContain("no run in this namespace");
});

test("a foreign artifact is not found, nor a definition by its hash or name", async () => {
  for (const [real, method, request] of [
    [run.id, rpc.readArtifact, (id: string) => ({ artifact: { ...byId({ id }), name: "a" } })],
    [run.id, rpc.writeArtifact, (id: string) => ({ artifact: { ...byId({ id }), name: "a" }, last: true })],
    [hash, rpc.getDefinition, (definitionHash: string) => ({ definitionHash })],
    [hash, rpc.dispatch, (value: string) => ({ target: { case: "definitionHash", value } })],
    ["orders", rpc.dispatch, byName],
  ] as const)
    expect(await expectHidden(real, (name) => attempt(green, method, request(name)))).toContain("NotFound");
});

test("a foreign task cannot be leased, kept alive or reported", async () => {
  const { token } = leased;
  expect((await green.pollTasks({ ...poll, workerId: "green-worker" })).tasks).toEqual([]);
  expect((await green.heartbeat({ tokens: [token] })).staleTokens).toEqual([token]);
  const call = {
    token,
    key: "a",
    action: { case: "end", value: { outcome: { case: "outputJson", value: "1" } } },
  } as const;
  expect((await green.callStep({ call })).reply?.state).toBe(StepState.STALE);
  expect((await green.listSteps({ token })).stale).toBe(true);
  const results = [{ token, outcome: { case: "outputJson" as const, value: "{}" } }];
  expect((await green.reportTasks({ results })).staleTokens).toEqual([token]);
  expect((await blue.heartbeat({ tokens: [token] })).staleTokens).toEqual([]);
});

test("lists show nothing foreign", async () => {
  await eventually(async () => expect((await blue.listRuns({})).runs).toHaveLength(2));
  await eventually(async () => expect((await blue.listWorkers({})).workers).toHaveLength(1));
  expect((await green.listRuns({})).runs).toEqual([]);
  expect((await green.listWorkflows({})).workflows).toEqual([]);
  expect((await green.listLimits({})).limits).toEqual([]);
  expect((await green.listQueues({})).queues.filter(({ waitingRuns }) => waitingRuns > 0)).toEqual([]);
  expect((await green.listWorkers({})).workers.map(({ workerId }) => workerId)).not.toContain("blue-worker");
});

test("a wait cannot name a foreign run, in its definition or through its state", async () => {
  const named = (runId: string) =>
    attempt(green, rpc.dispatch, inline(workflow([{ waitForWorkflow: { runId } }])));
  expect(await expectHidden(run.id, named)).toContain("InvalidArgument");
  await expectHidden(run.id, async (id) => {
    const waiting = inline(workflow([{ waitForWorkflow: { stateKey: "id" } }]), { id });
    const { status, failure } = (await green.dispatch({ ...waiting, wait: PATIENCE })).run!;
    expect(status).toBe(RunStatus.FAILED);
    return failure!;
  });
});

test("a foreign key is free to use, and after all this the foreign run is as it was", async () => {
  const own = await green.dispatch({
    ...inline(workflow([task("pay")])),
    idempotencyKey: KEY,
    rejectMismatch: true,
  });
  expect(own.created).toBe(true);
  const { events } = await blue.listEvents(byId(run));
  expect(events.at(-1)!.kind.case).toBe("taskLeased");
});
