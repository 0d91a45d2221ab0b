import { deepStrictEqual as same } from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { handler, type Task, workflow } from "@weir/sdk";
import { logHanded } from "./worker-log.js";
import { LEASED, type Workload } from "./workload.js";

// Handlers that block their worker or kill it. They have a worker of their own, and only the default three attempts.

export const ROUGH_QUEUE = "rough";
export const CRASH_EXIT_CODE = 86;

const CULPRIT = 3;

const block = handler("block", (_state: object, task: Task<number>) => {
  logHanded(task);
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, task.item);
});

const risk = handler("risk", async (_state: object, task: Task<number>) => {
  logHanded(task);
  await sleep(task.item === CULPRIT ? 200 : 600);
  if (task.item === CULPRIT) process.exit(CRASH_EXIT_CODE);
});

interface Batch {
  items: number[];
}

export const ROUGH_WORK: readonly Workload[] = [
  {
    weight: 0,
    turn: 200,
    workflow: workflow<Batch>("blocking").queue(ROUGH_QUEUE).forEach("items", block, LEASED),
    async drive(client): Promise<void> {
      await client.dispatch({ items: [...Array<number>(50).fill(200), 1.5 * LEASED.leaseMs] });
      await client.ends();
    },
  },
  {
    weight: 0,
    turn: 300,
    workflow: workflow<Batch>("crashing").queue(ROUGH_QUEUE).forEach("items", risk, LEASED),
    async drive(client): Promise<void> {
      const run = await client.dispatch({ items: [0, 1, 2, 3, 4, 5] });
      await client.ends("runFailed");
      const failed: number[] = [];
      for await (const { kind } of run.history())
        if (kind.case === "taskFailed" && !kind.value.retryTime) failed.push(kind.value.itemIndex);
      same(failed, [CULPRIT]);
    },
  },
];
