import { fromJson, fromJsonString, type JsonObject } from "@bufbuild/protobuf";
import { describe, expect, test } from "@jest/globals";
import { WorkflowSchema } from "@weir/sdk/proto";
import { forEach, planOf, refusalOf, start, task } from "../../test/scenario.js";
import { compile } from "./compile.js";

const QUORUM = "WAIT_MODE_QUORUM";
const runs = (fields: JsonObject) => ({ wait_for_workflows: fields });

test.each<[JsonObject[], string]>([
  [[task("a"), task("a")], '[1].name: an earlier step is named "a" too'],
  [[task("1"), { task: { handler: "h" } }], '[1].name: an earlier step is named "1" too'],
  [[task("_end")], '[0].name: "_end" may not start with "_"'],
  [[{ name: "a" }], "[0]: must have a kind, such as task"],
  [[task("a", { next_steps: ["a", "b\n"] })], '[0].task.next_steps[1]: no step is named "b\\n"'],
  [
    [forEach({}, { next_steps: ["each"] })],
    "[0].for_each.task.next_steps: only a plain task step can jump; put one after this step",
  ],
  [[forEach({ quorum: 2 })], "[0].for_each.quorum: needs mode WAIT_MODE_QUORUM"],
  [[forEach({ mode: QUORUM })], "[0].for_each.quorum: must be at least 1"],
  [
    [forEach({ mode: "WAIT_MODE_ANY", max_failures: 1 })],
    "[0].for_each.max_failures: needs mode WAIT_MODE_ALL",
  ],
  [[{ start_workflows: { items_key: "items" } }], "[0].start_workflows: needs a definition or a workflow"],
  [
    [start({ definition: { name: "c", steps: [task("_a")] } })],
    '[0].start_workflows.definition.steps[0].name: "_a" may not start with "_"',
  ],
  [[runs({})], "[0].wait_for_workflows: takes exactly one of run_ids, state_key and group_key"],
  [
    [runs({ run_ids: ["a"], state_key: "k" })],
    "[0].wait_for_workflows: takes exactly one of run_ids, state_key and group_key",
  ],
  [
    [start({ group_key: "g" }), runs({ group_key: "G" })],
    '[1].wait_for_workflows.group_key: no step starts the group "G"',
  ],
  [[runs({ state_key: "k", mode: QUORUM, quorum: -1 })], "[0].wait_for_workflows.quorum: must be at least 1"],
  [
    [runs({ run_ids: ["a", "b", "a"], mode: QUORUM, quorum: 3 })],
    "[0].wait_for_workflows.quorum: is 3, but only 2 are listed",
  ],
  [
    [{ wait_for_signals: { names: ["a"], mode: QUORUM, quorum: 2 } }],
    "[0].wait_for_signals.quorum: is 2, but only 1 are listed",
  ],
  [
    [{ wait_for_signal: { name: "a", filter: { match: { id: 2 ** 53 } } } }],
    "[0].wait_for_signal.filter.match: a Struct cannot hold a number near 9007199254740992 exactly; send it in a string, or as JSON text in input_json or data_json",
  ],
])("refusal %#", (steps, problem) => {
  expect(refusalOf(() => planOf(steps))).toMatchObject({
    kind: "invalid",
    message: `definition.steps${problem}`,
  });
});

test("a quorum may be the whole list, and an unnamed step is named by its index", () => {
  expect(planOf([task("a"), runs({ run_ids: ["a", "b"], mode: QUORUM, quorum: 2 })]).steps[1]?.name).toBe(
    "1",
  );
});

test("a plan lists the runs and workflows that must exist, nested ones too, with their paths", () => {
  const definition = {
    name: "child",
    steps: [start({ workflow: { name: "agent", version: "v1" } }), runs({ run_ids: ["y"] })],
  };
  const inner = "definition.steps[1].start_workflows.definition.steps";
  expect(planOf([{ wait_for_workflow: { run_id: "x" } }, start({ definition })]).needs).toEqual({
    workflows: [{ path: `${inner}[0].start_workflows.workflow`, ref: { name: "agent", version: "v1" } }],
    runs: [
      { path: "definition.steps[0].wait_for_workflow.run_id", id: "x" },
      { path: `${inner}[1].wait_for_workflows.run_ids[0]`, id: "y" },
    ],
  });
});

describe("the hash", () => {
  // Each hash is sha256sum's, of the text beside it. No release may change them.
  test.each<[JsonObject, string, string]>([
    [
      { steps: [{ name: "", task: { handler: "h", nextSteps: [] } }], name: "a", priority: 0 },
      '{"name":"a","steps":[{"task":{"handler":"h"}}]}',
      "89fb9b516d55309f1e042a55a64db608114434c256fd2e420ac264b2564662da",
    ],
    [
      {
        version: "v2",
        name: "zażółć 🦆",
        priority: -1,
        budget: { maxTransitions: 0, maxCostUnits: 40 },
        steps: [
          { task: { timeout: "1.5s", handler: "h", costUnits: 0 }, name: "plan" },
          {
            waitForSignals: {
              names: ["b", "a"],
              mode: 2,
              filter: { match: { a: [true], 9: null, 10: 0.0000001 } },
            },
          },
        ],
      },
      '{"budget":{"max_cost_units":"40","max_transitions":0},"name":"zażółć 🦆","priority":-1,"steps":[{"name":"plan","task":{"cost_units":"0","handler":"h","timeout":"1.500s"}},{"wait_for_signals":{"filter":{"match":{"10":1e-7,"9":null,"a":[true]}},"mode":"WAIT_MODE_ANY","names":["b","a"]}}],"version":"v2"}',
      "fa0b6b813f91ce7ba8fc276d87861bad234f88119b6c5062752d89ca2ac68295",
    ],
  ])("of vector %#", (json, canonicalJson, hash) => {
    expect(compile(fromJson(WorkflowSchema, json))).toMatchObject({ canonicalJson, hash });
    expect(compile(fromJsonString(WorkflowSchema, canonicalJson)).hash).toBe(hash);
  });

  test("changes with any field, a child's budget and a default that is spelt out included", () => {
    const child = (budget: JsonObject) => start({ definition: { name: "c", budget, steps: [task("a")] } });
    const limits = [
      "max_transitions",
      "max_for_each_items",
      "max_state_bytes",
      "max_cost_units",
      "max_started_workflows",
    ];
    const variants: JsonObject[] = [
      {},
      { name: "other" },
      { version: "v2" },
      { queue: "default" },
      ...limits.map((limit) => ({ budget: { [limit]: 0 } })),
      { steps: [child({ max_cost_units: 1 })] },
      { steps: [child({ max_cost_units: 2 })] },
    ];
    expect(new Set(variants.map((fields) => planOf({ steps: [task("a")], ...fields }).hash)).size).toBe(
      variants.length,
    );
  });

  test("covers every key of a filter", () => {
    const match = '{"__proto__":{"a":1},"toJSON":1}';
    const text = `{"name":"a","steps":[{"wait_for_signal":{"filter":{"match":${match}},"name":"go"}}]}`;
    expect(compile(fromJsonString(WorkflowSchema, text)).canonicalJson).toBe(text);
  });
});
