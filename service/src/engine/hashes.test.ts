import { expect, test } from "@jest/globals";
import { planOf } from "../../test/scenario.js";

test("fields that are added to the contract do not change the hash of a definition without them", () => {
  const plan = planOf({
    name: "old",
    version: "1",
    queue: "q",
    priority: 2,
    retry: { max_attempts: 2 },
    budget: { max_transitions: 9, max_cost_units: "5" },
    steps: [
      { name: "a", task: { handler: "h", next_steps: ["_end"], timeout: "5s" } },
      { for_each: { items_key: "i", task: { handler: "h" }, mode: "WAIT_MODE_ANY" } },
      { start_workflows: { items_key: "i", workflow: { name: "c" }, group_key: "g" } },
      { wait_for_workflow: { state_key: "k" } },
      { wait_for_workflows: { group_key: "g" } },
      { wait_for_signal: { name: "s" } },
      { wait_for_signals: { names: ["s"] } },
      { delay: { duration: "1s" } },
    ],
  });
  expect(plan.hash).toBe("92d96143f46c6ef2bed70986c9b7a06e114ce373a4e3270bbf1c78010f64a5d0");
});
