import { expect, test } from "@jest/globals";
import { handler, workflow } from "../index.js";
import { resolveWorkerOptions, type WorkerOptions } from "./options.js";

const a = handler("a", () => {});
const b = handler("b", () => {});
const child = workflow("child").step(b);
const parent = workflow<{ items: object[] }>("parent").step(a).step("elsewhere").startAgents("items", child);

function served(options: WorkerOptions) {
  const { queue, handlers } = resolveWorkerOptions(options);
  return [queue, ...handlers.keys()];
}

test("collects the handlers of workflows and their children", () => {
  expect(served({ workflows: [parent, child], handlers: [a] })).toEqual(["default", "a", "b"]);
});

test("serves the one queue that its workflows use, and asks which if they use several", () => {
  expect(served({ workflows: [child.queue("gpu")] })).toEqual(["gpu", "b"]);
  expect(() => served({ workflows: [parent.queue("gpu")] })).toThrow("the queues gpu, default");
  expect(served({ workflows: [parent.queue("gpu")], queue: "gpu" })).toEqual(["gpu", "a"]);
});

test("refuses a worker that could not do what was meant", () => {
  expect(() => served({ handlers: [a, handler("a", () => {})] })).toThrow(
    'two different handlers are named "a"',
  );
  expect(() => served({ workflows: [child], queue: "gpu" })).toThrow('no handler for the queue "gpu"');
  expect(() => served({ handlers: [a], concurrency: 0 })).toThrow("concurrency must be");
});
