import { expect, test } from "@jest/globals";
import { OTHER } from "./bounded-label.js";
import { foldQueues, MAX_QUEUES } from "./queue-metrics.js";

test("past the bound, the youngest queues are summed up as one", () => {
  const queue = { namespace: "n", queue: "q", waitingRuns: 2, workerCount: 1 };
  const folded = foldQueues(
    Array.from({ length: MAX_QUEUES + 3 }, (_, index) => ({
      ...queue,
      handler: `h${index}`,
      oldestAgeMs: index,
    })),
  );
  expect(folded).toHaveLength(MAX_QUEUES + 1);
  expect(folded.at(-1)).toMatchObject({ handler: OTHER, waitingRuns: 6, workerCount: 3, oldestAgeMs: 2 });
});
