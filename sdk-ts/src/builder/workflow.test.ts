import { type DescMessage, toJson } from "@bufbuild/protobuf";
import { expect, test } from "@jest/globals";
import { type Definition, handler, workflow } from "../index.js";
import { WorkflowSchema } from "../proto.js";

const work = handler({ name: "work", costUnits: 7 }, () => {});
const base = workflow<{ list: number[]; id: string }>("w");

function json({ definition }: Definition) {
  return toJson(WorkflowSchema, definition, { useProtoFieldName: true });
}

function names({ definition }: Definition) {
  return definition.steps.map(({ name }) => name);
}

const everything = base
  .version("v2")
  .queue("q")
  .priority(-1)
  .retry({ maxAttempts: 2, initialBackoffMs: 0, maxBackoffMs: 1500.5 })
  .budget({ maxTransitions: 0, maxForEachItems: 2, maxStateBytes: 3 })
  .budget({ maxCostUnits: 4, maxStartedWorkflows: 5, maxStateBytes: undefined })
  .step(work, {
    name: "s",
    costUnits: 0,
    queue: "r",
    retry: {},
    timeoutMs: 1,
    leaseMs: 100,
    nextSteps: ["s"],
  })
  .forEach("list", work, {
    resultKey: "r",
    quorum: 2,
    maxConcurrency: 3,
    maxFailures: 1,
    discardOutputs: true,
  })
  .startAgents("list", workflow("c").delay(0), { group: "g", resultKey: "ids", payloadKey: "p" })
  .startWorkflows("list", { name: "c", version: "1" }, { inheritState: true })
  .waitForWorkflow({ runId: "x" }, { resultKey: "k" })
  .waitForWorkflow({ stateKey: "id" })
  .waitForWorkflows({ runIds: ["x"] }, { mode: "any" })
  .waitForWorkflows({ stateKey: "ids" }, { mode: "all" })
  .waitForAgentGroup("g", { quorum: 1, resultKey: "k" })
  .waitForSignal("a", { resultKey: "k", match: { ok: true }, correlationKey: "id", onlyNew: true })
  .waitForSignals(["a", "b"], { quorum: 2, resultKey: "k", onlyNew: true });

const controls = base
  .timeout(2000)
  .compensateOnFailure()
  .budget({ maxTreeCostUnits: 0, maxTreeRuns: 3, maxArtifactBytes: 9 })
  .step("a", { when: "true", limitGroup: "g", limitGroupKey: "id", compensation: "undo" })
  .parallel([work, { handler: "b", queue: "r" }], { compensation: { handler: "undo", costUnits: 0 } })
  .branch([{ when: "state.x", nextStep: "a" }], { defaultStep: "_end" })
  .repeat("a", { while: "state.x", maxIterations: 2 })
  .repeat("a", { until: "state.x", maxIterations: 3 })
  .runWorkflow(workflow("c").delay(0), { resultKey: "k", timeoutMs: 1000, onTimeout: "a" })
  .runWorkflow("c", { inputKey: "list" })
  .startWorkflows("list", "c", { childKey: { prefix: "p:", field: "f" } })
  .waitForWorkflow({ runId: "x" }, { byKey: true })
  .waitForWorkflows({ runIds: ["x"] }, { byKey: true, cancelRemaining: true })
  .waitForSignal("s", { timeoutMs: 1000 })
  .waitForApproval("ok", { prompt: "Go?" })
  .waitForInput("form", { resultKey: "k" })
  .waitForDecision("pick", { onReject: "_end" });

test("sends conditions, timeouts, compensations, gates and the steps that steer a run", () => {
  const child = { name: "c", steps: [{ delay: { duration: "0s" } }] };
  expect(json(controls)).toEqual({
    name: "w",
    timeout: "2s",
    compensate_on_failure: true,
    budget: { max_tree_cost_units: "0", max_tree_runs: 3, max_artifact_bytes: "9" },
    steps: [
      {
        name: "a",
        when: "true",
        task: { handler: "a", limit_group: "g", limit_group_key: "id" },
        compensation: { handler: "undo" },
      },
      {
        parallel: { tasks: [{ handler: "work" }, { handler: "b", queue: "r" }] },
        compensation: { handler: "undo", cost_units: "0" },
      },
      { branch: { cases: [{ when: "state.x", next_step: "a" }], default_step: "_end" } },
      { repeat: { from_step: "a", while: "state.x", max_iterations: 2 } },
      { repeat: { from_step: "a", until: "state.x", max_iterations: 3 } },
      { run_workflow: { definition: child, result_key: "k" }, timeout: "1s", on_timeout: "a" },
      { run_workflow: { workflow: { name: "c" }, input_key: "list" } },
      {
        start_workflows: {
          items_key: "list",
          workflow: { name: "c" },
          child_key: { prefix: "p:", field: "f" },
        },
      },
      { wait_for_workflow: { run_id: "x", by_key: true } },
      { wait_for_workflows: { run_ids: ["x"], by_key: true, cancel_remaining: true } },
      { wait_for_signal: { name: "s" }, timeout: "1s" },
      { name: "ok", gate: { kind: "GATE_KIND_APPROVAL", prompt: "Go?" } },
      { name: "form", gate: { kind: "GATE_KIND_INPUT", result_key: "k" } },
      { name: "pick", gate: { kind: "GATE_KIND_DECISION", on_reject: "_end" } },
    ],
  });
});

test("collects the handlers of compensations, parallel tasks and nested workflows, with their queues", () => {
  const named = (name: string) => handler(name, () => {});
  const built = base
    .queue("q")
    .delay(0, { compensation: named("undo") })
    .parallel([named("a"), { handler: named("b"), queue: "r" }, "remote"])
    .runWorkflow(workflow("c").step(named("nested")));
  expect(built.handlers.map((use) => `${use.handler.name} ${use.queue}`)).toEqual([
    "undo q",
    "a q",
    "b r",
    "nested default",
  ]);
});

test("sends nothing that was not set, but the step's name", () => {
  expect(json(base.step(work).waitForSignal("go").startAgents("list", "child"))).toEqual({
    name: "w",
    steps: [
      { name: "work", task: { handler: "work" } },
      { wait_for_signal: { name: "go" } },
      { start_workflows: { items_key: "list", workflow: { name: "child" } } },
    ],
  });
});

test("sends every option, zeros included", () => {
  const child = { name: "c", steps: [{ delay: { duration: "0s" } }] };
  const quorum = "WAIT_MODE_QUORUM";
  const task = {
    handler: "work",
    cost_units: "0",
    queue: "r",
    retry: {},
    timeout: "0.001s",
    lease: "0.100s",
  };
  const limits = { max_concurrency: 3, max_failures: 1, discard_outputs: true };
  const filter = { match: { ok: true }, correlation_key: "id", only_new: true };
  expect(json(everything)).toEqual({
    name: "w",
    version: "v2",
    queue: "q",
    priority: -1,
    retry: { max_attempts: 2, initial_backoff: "0s", max_backoff: "1.500500s" },
    budget: {
      max_transitions: 0,
      max_for_each_items: 2,
      max_state_bytes: 3,
      max_cost_units: "4",
      max_started_workflows: 5,
    },
    steps: [
      { name: "s", task: { ...task, next_steps: ["s"] } },
      {
        name: "work",
        for_each: {
          items_key: "list",
          task: { handler: "work" },
          result_key: "r",
          mode: quorum,
          quorum: 2,
          ...limits,
        },
      },
      {
        start_workflows: {
          items_key: "list",
          definition: child,
          group_key: "g",
          result_key: "ids",
          payload_key: "p",
        },
      },
      { start_workflows: { items_key: "list", workflow: { name: "c", version: "1" }, inherit_state: true } },
      { wait_for_workflow: { run_id: "x", result_key: "k" } },
      { wait_for_workflow: { state_key: "id" } },
      { wait_for_workflows: { run_ids: ["x"], mode: "WAIT_MODE_ANY" } },
      { wait_for_workflows: { state_key: "ids", mode: "WAIT_MODE_ALL" } },
      { wait_for_workflows: { group_key: "g", mode: quorum, quorum: 1, result_key: "k" } },
      { wait_for_signal: { name: "a", result_key: "k", filter } },
      {
        wait_for_signals: {
          names: ["a", "b"],
          mode: quorum,
          quorum: 2,
          result_key: "k",
          filter: { only_new: true },
        },
      },
    ],
  });
});

test("reaches every field of the contract", () => {
  const missing = new Set(WorkflowSchema.file.messages.flatMap(({ fields }) => fields));
  function visit(schema: DescMessage, value: Record<string, unknown>) {
    for (const field of schema.fields.filter(({ name }) => name in value)) {
      missing.delete(field);
      if (field.message?.file !== schema.file) continue;
      for (const each of [value[field.name]].flat()) visit(field.message, each as never);
    }
  }
  for (const built of [everything, controls]) visit(WorkflowSchema, json(built) as never);
  expect([...missing].map(String)).toEqual([]);
});

test("a step takes its handler's name only if no other step has or wants it", () => {
  expect(names(base.step("a").step("b").step("b"))).toEqual(["a", "", ""]);
  expect(names(base.step("a").step("a", { name: "again" }))).toEqual(["a", "again"]);
  expect(names(base.step("a").delay(1, { name: "a" }))).toEqual(["", "a"]);
  expect(names(base.step("_a").step("0"))).toEqual(["", ""]);
  expect(() => names(base.step(work).forEach("list", work))).toThrow("set name or resultKey");
});

test("is immutable, and is no thenable", async () => {
  const signals = ["a"];
  const first = base.waitForSignals(signals);
  signals.push("b");
  first.step("more").version("other");
  expect(json(await Promise.resolve(first))).toEqual({
    name: "w",
    steps: [{ wait_for_signals: { names: ["a"] } }],
  });
});

test.each<[() => unknown, string]>([
  [() => base.budget({ maxCost: 1 } as never), 'no option "maxCost"'],
  [() => base.budget({ maxCostUnits: NaN }), "maxCostUnits must be a whole number"],
  [() => base.budget({ maxTransitions: null } as never), "maxTransitions must be a whole number"],
  [() => base.step(work, { timeout: 5 } as never), 'no option "timeout"'],
  [() => base.step((() => {}) as never), "wrap the function in handler()"],
  [() => base.step(work, { when: "" }), "when must be a CEL condition"],
  [() => base.step(work, { when: false as never }), "when must be a CEL condition"],
  [
    () => base.step(work, { compensation: { handler: work, nextSteps: [] } as never }),
    'no option "nextSteps"',
  ],
  [() => base.waitForSignal("a", { onTimeout: "_end" }), "needs a timeoutMs"],
  [() => base.waitForApproval("a", { onReject: "_end" } as never), 'no option "onReject"'],
  [() => base.repeat("a", { while: "true", until: "true", maxIterations: 1 } as never), "exactly one of"],
  [() => base.repeat("a", { while: "true" } as never), "maxIterations must be"],
  [() => base.branch([{ when: "true", goTo: "a" } as never]), 'no option "goTo"'],
  [() => base.delay(-1), "a delay must be"],
  [() => base.waitForSignals(["a"], { mode: "any", quorum: 1 }), "takes no quorum"],
  [() => base.waitForSignals(["a"], { mode: "quorum" }), "needs a quorum"],
  [() => base.waitForWorkflows({ runIds: [], group: "g" }), "exactly one of"],
  [() => base.waitForSignal("a", { match: { id: 2 ** 60 } }), "match cannot hold"],
  [() => handler({ name: "free", costUnits: 0 }, () => {}), "set costUnits: 0 on its step"],
])("refuses a mistake: %#", (build, message) => {
  expect(build).toThrow(message);
});
