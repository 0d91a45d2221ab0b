import { expect, test } from "@jest/globals";
import { fromJson, type JsonObject } from "@bufbuild/protobuf";
import { explainRun } from "./explain.js";
import { RunSchema } from "./proto.js";

const tasks = (fields: JsonObject) => ({ tasks: { handler: "h", queue: "q", totalCount: 1, ...fields } });
const runs = (fields: JsonObject) => ({ wait: { type: "WAIT_TYPE_WORKFLOW", ...fields } });
const signals = (fields: JsonObject) => ({ wait: { type: "WAIT_TYPE_SIGNAL", ...fields } });

test.each<[string, JsonObject, string]>([
  ["COMPLETED", { budget: { usage: { transitions: 1 } } }, "Completed after 1 step."],
  ["CANCELLED", { cancelReason: "Too\nlate!" }, 'Cancelled at step "s": Too late!'],
  [
    "CANCELLED",
    { compensation: { failedSteps: ["pay"] } },
    'Cancelled at step "s" ("pay" could not be undone).',
  ],
  ["PAUSED", tasks({ queuedCount: 1 }), 'Paused at step "s" until it is resumed.'],
  ["COMPENSATING", { compensation: { remainingCount: 2 } }, "Undoing its steps, 0 undone and 2 to go."],
  [
    "COMPENSATING",
    { compensation: { remainingCount: 1, awaitedCount: 2 } },
    "Waiting for 2 revoked attempts to end before undoing its steps, as the work may yet succeed.",
  ],
  [
    "COMPENSATING",
    { compensation: { remainingCount: 1, failedCount: 2, failedSteps: ["pay", "pay"] } },
    'Undoing its steps, 0 undone and 1 to go ("pay" could not be undone).',
  ],
  [
    "RUNNING",
    tasks({ queuedCount: 1, heldBackBy: "the run's budget" }),
    `At step "s", the task is held back by the run's budget.`,
  ],
  ["RUNNING", {}, 'Running step "s".'],
  ["RUNNING", tasks({ leasedCount: 1 }), 'At step "s", a worker is running "h".'],
  [
    "RUNNING",
    tasks({ queuedCount: 1 }),
    'At step "s", the task is waiting for a worker for "h" on queue "q".',
  ],
  [
    "RUNNING",
    tasks({ queuedCount: 1, heldBackBy: "the tree's budget" }),
    `At step "s", the task is held back by the tree's budget.`,
  ],
  [
    "RUNNING",
    tasks({ retryingCount: 1, retryTime: "2030-01-02T03:04:05.678Z", lastError: "429" }),
    'At step "s", "h" is due for another attempt at 2030-01-02 03:04:05 UTC after the error: 429.',
  ],
  [
    "RUNNING",
    tasks({ totalCount: 10_000, succeededCount: 9000, leasedCount: 10, queuedCount: 990 }),
    'At step "s", 9,000 of 10,000 tasks succeeded, 10 running, 990 queued.',
  ],
  [
    "DELAYED",
    { wait: { type: "WAIT_TYPE_DELAY", wakeTime: "2030-01-02T03:04:05Z" } },
    'Delayed at step "s" until 2030-01-02 03:04:05 UTC.',
  ],
  [
    "WAITING_FOR_SIGNAL",
    { wait: { type: "WAIT_TYPE_GATE", gateKind: "GATE_KIND_DECISION", prompt: "Ship it?" } },
    'Waiting at step "s" for approval or rejection: Ship it?',
  ],
  ["WAITING_FOR_SIGNAL", signals({ totalCount: 1 }), 'Waiting at step "s" for a signal.'],
  [
    "WAITING_FOR_SIGNAL",
    signals({ totalCount: 5, mode: "WAIT_MODE_ANY", remaining: [..."abcde"] }),
    'Waiting at step "s" for 1 of 5 signals: 0 received, 1 more needed from "a", "b", "c" and 2 more.',
  ],
  [
    "WAITING_FOR_WORKFLOWS",
    runs({ totalCount: 1, waitingFor: ["k"], byKey: true }),
    'Waiting at step "s" for the run with the key "k" to complete.',
  ],
  [
    "WAITING_FOR_WORKFLOWS",
    runs({ mode: "WAIT_MODE_QUORUM", quorum: 3, totalCount: 5, matchedCount: 2, failedCount: 1 }),
    'Waiting at step "s" for 3 of 5 runs: 2 completed, 1 failed, 1 more needed.',
  ],
  [
    "WAITING_FOR_WORKFLOWS",
    runs({ totalCount: 2 }),
    'Waiting at step "s" for all 2 runs: 0 completed, 2 more needed.',
  ],
  [
    "FAILED",
    {
      failure: {
        reason: "FAILURE_REASON_BUDGET_EXCEEDED",
        message: "max_cost_units is 5",
        budget: { limitName: "max_cost_units", limit: "5", needed: "9007199254740993" },
      },
    },
    'Failed at step "s": max_cost_units is 5 and it needs 9,007,199,254,740,993, so raise the budget and retry.',
  ],
  [
    "FAILED",
    {
      failure: {
        reason: "FAILURE_REASON_BUDGET_EXCEEDED",
        message: "in the tree of run r, max_tree_runs is 5",
        budget: { limitName: "max_tree_runs", limit: "5", needed: "6" },
      },
    },
    'Failed at step "s": in the tree of run r, max_tree_runs is 5.',
  ],
  [
    "FAILED",
    { failure: { reason: "FAILURE_REASON_DEPENDENCY_FAILED", dependencyIds: ["r"] } },
    'Failed at step "s": the run "r", which it waited for, failed or was cancelled.',
  ],
  ["FAILED", { failure: { message: "🙂".repeat(301) } }, `Failed at step "s": ${"🙂".repeat(300)}…`],
])("explains a run that is %s (%#)", (status, fields, sentence) => {
  const run = fromJson(RunSchema, { status: `RUN_STATUS_${status}`, currentStep: "s", ...fields });
  expect(explainRun(run)).toBe(sentence);
});
