import { strictEqual } from "node:assert";
import { setTimeout as sleep } from "node:timers/promises";
import { handler, type Task, type Workflow, workflow } from "@weir/sdk";
import { doStep, randomText, type Work } from "../work.js";

export interface Counter {
  n: number;
}

export const add = handler("add", ({ n }: Counter) => ({ n: n + 1 }));

function chain(size: number): Workflow<Counter, Counter> {
  let flow: Workflow<Counter, Counter> = workflow<Counter>(`steps${size}`);
  for (let step = 0; step < size; step++) flow = flow.step(add);
  return flow;
}

const CHAINS = new Map([1, 3, 10].map((size) => [size, chain(size)]));

export function steps(size: number): Workflow<Counter, Counter> {
  const flow = CHAINS.get(size);
  if (!flow) throw new Error(`There is no workflow of ${size} steps.`);
  return flow;
}

export const parent = workflow<{ items: Counter[] }>("parent")
  .startWorkflows("items", steps(1), { group: "children", resultKey: "ids" })
  .waitForWorkflowGroup("children", { resultKey: "children" });

export const gate = workflow("gate").waitForSignal<Counter>("go");

export const waiter = workflow<{ gateId: string }>("waiter").waitForWorkflow<Counter>({ stateKey: "gateId" });

const turn = handler("turn", ({ n, turns }: Counter & { turns: number }) => ({
  n: n + 1,
  _next_step: n + 1 < turns ? "turn" : "_end",
}));

export const loop = workflow<Counter & { turns: number }>("loop").step(turn, { nextSteps: ["turn", "_end"] });

// The outputs of the longest list would not fit in a state, so each item is checked here.
const visit = handler("visit", (_state: object, task: Task<number>) =>
  strictEqual(task.item, task.itemIndex),
);

export const forEach = workflow<{ items: number[] }>("for_each").forEach("items", visit, {
  discardOutputs: true,
});

/** Each step writes a key of its own. */
export type WorkState = Work & Record<`output${number}`, string>;

export const work = handler("work", async (state: WorkState) => {
  const earlier: string[] = [];
  for (let output; (output = state[`output${earlier.length}`]);) earlier.push(output);
  return { [`output${earlier.length}`]: await doStep(state, earlier) };
});

const WORK_CHAINS = new Map<number, Workflow<Work, WorkState>>();

export function workChain(size: number): Workflow<Work, WorkState> {
  let flow = WORK_CHAINS.get(size);
  if (flow) return flow;
  flow = workflow<Work>(`work${size}`) as Workflow<Work, WorkState>;
  for (let step = 0; step < size; step++) flow = flow.step(work) as Workflow<Work, WorkState>;
  WORK_CHAINS.set(size, flow);
  return flow;
}

/** The same work as `steps` and `workChain`, as steps inside one handler. */
export const counting = workflow<Counter & { size: number }>("counting").step(
  handler("count", async ({ n, size }: Counter & { size: number }, task) => {
    let sum = n;
    for (let step = 0; step < size; step++) sum = await task.step("add", () => sum + 1);
    return { n: sum };
  }),
);

export const agent = workflow<Work>("agent").step(
  handler("converse", async (input: Work, task) => {
    const outputs: string[] = [];
    while (outputs.length < input.steps) outputs.push(await task.step("turn", () => doStep(input, outputs)));
    return { last: outputs.at(-1) ?? "" };
  }),
);

/** Unlike `agent`, a turn does not read the earlier ones, so only Weir's own work can grow with their number. */
export const chat = workflow<{ steps: number; bytes: number }>("chat").step(
  handler("chat", async ({ steps, bytes }: { steps: number; bytes: number }, task) => {
    for (let step = 0; step < steps; step++) await task.step("turn", () => randomText(bytes));
  }),
);

export const ticker = workflow<{ count: number; everyMs: number }>("ticker").step(
  handler("tick", ({ count, everyMs }: { count: number; everyMs: number }, task) =>
    task.step("model", async () => {
      const beganMs = Date.now();
      for (let written = 0; written < count; await sleep(everyMs))
        for (; written < count && beganMs + written * everyMs <= Date.now(); written++)
          task.stream.write(Date.now());
    }),
  ),
);

export const patient = workflow<Counter>("patient").step(
  handler("patient", async ({ n }: Counter, task) => {
    const first = await task.step("add", () => n + 1);
    return { n: first + (await task.waitForSignal<Counter>("go")).n };
  }),
);

export const SERVED = [...CHAINS.values(), loop, forEach, counting, chat, patient];
