import { expect, test } from "@jest/globals";
import ts from "typescript";
import * as v from "valibot";
import { z } from "zod";
import {
  type Definition,
  type ForEachResult,
  type Handler,
  handler,
  type Task,
  type UndoTask,
  type Verdict,
  type Weir,
  workflow,
} from "../index.js";

// Jest strips types without checking them, so this file hands itself to the compiler.
test("the state's type flows from step to step", () => {
  const program = ts.createProgram([__filename], {
    strict: true,
    noUncheckedIndexedAccess: true,
    noEmit: true,
    skipLibCheck: true,
    target: ts.ScriptTarget.ES2023,
    module: ts.ModuleKind.Node20,
    types: ["node"],
  });
  const problems = ts.getPreEmitDiagnostics(program, program.getSourceFile(__filename));
  const host = { getCanonicalFileName: String, getCurrentDirectory: () => __dirname, getNewLine: () => "\n" };
  expect(ts.formatDiagnostics(problems, host)).toBe("");
}, 120_000);

type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;

declare function stateOf<State>(built: Definition<never, State>): {
  is<Expected>(...proof: Same<State, Expected> extends true ? [] : [never]): void;
};

export async function compiledButNeverRun(weir: Weir) {
  const start = workflow<{ n: number }>("w");
  const toText = handler("to_text", async (state: { n: number }) => ({
    n: String(state.n),
    _next_step: "x",
  }));
  const plan = handler("plan", () => ({ topics: [{ topic: "a" }], words: ["a"] }));
  const maybe = handler("maybe", (state: { n: number }) => (state.n ? { n: "some", extra: 1 } : undefined));
  const size = handler("size", (_state: { n: number }, task: Task<string>) => ({ size: task.item.length }));

  stateOf(start.step(toText)).is<{ n: string }>();
  stateOf(start.step(maybe)).is<{ n: string | number; extra?: number }>();
  stateOf(
    start
      .step(handler("quiet", () => {}))
      .step("remote")
      .delay(1),
  ).is<{ n: number }>();
  stateOf(start.step<{ price: number }>("remote")).is<{ n: number; price: number }>();
  stateOf(start.step(handler("inline", (state) => ({ twice: state.n * 2 })))).is<{
    n: number;
    twice: number;
  }>();
  stateOf(start.waitForSignal<{ by: string }>("ok")).is<{ n: number; by: string }>();
  stateOf(start.waitForSignal("ok", { resultKey: "ok" })).is<{ n: number; ok: object }>();
  // @ts-expect-error The helper itself must be able to fail.
  stateOf(start).is<{ n: string }>();
  // @ts-expect-error n has become a string.
  start.step(toText).step(toText);
  // @ts-expect-error The handler needs an item.
  start.step(size);

  const planned = start.step(plan);
  const sized = await weir.execute(planned.forEach("words", size), { n: 1 });
  sized.size_results satisfies ForEachResult<{ size: number }>;
  (await weir.execute(planned.forEach("words", size, { name: "x" }), { n: 1 })).x_results satisfies object;
  (await weir.execute(planned.forEach("words", "remote", { resultKey: "y" }), { n: 1 })).y satisfies object;
  // @ts-expect-error The items are not strings.
  planned.forEach("topics", size);
  // @ts-expect-error n is no list.
  planned.forEach("n", "remote");

  const agent = workflow<{ topic: string }>("agent").step<{ notes: string }>("remote");
  const started = planned.startAgents("topics", agent, { group: "g" });
  const run = await weir.dispatch(started.waitForAgentGroup("g", { quorum: 1, resultKey: "found" }), {
    n: 1,
  });
  (await run.result()).found satisfies Record<string, { notes: string }>;
  (await weir.execute(started.waitForWorkflowGroup("g"), { n: 1 })).notes satisfies string;
  (await weir.execute(planned.startAgents("words", "remote", { resultKey: "ids" }), { n: 1 }))
    .ids satisfies string[];
  started.waitForWorkflows({ stateKey: "started_workflow_ids" });
  planned.startWorkflows("words", agent, { payloadKey: "topic" });
  planned.startWorkflows("words", start, { inheritState: true });
  // @ts-expect-error The child would get "item", and needs "topic".
  planned.startWorkflows("words", agent);
  // @ts-expect-error The child does not inherit n.
  planned.startWorkflows("words", start);
  // @ts-expect-error No step starts this group.
  started.waitForAgentGroup("h");
  // @ts-expect-error n is no run id.
  started.waitForWorkflow({ stateKey: "n" });
  // @ts-expect-error The input lacks n.
  await weir.dispatch(start, {});

  const double = handler("double", (state: { n: number }) => ({ twice: state.n * 2 }));
  const halve = handler("halve", (_state: { twice: number }, _task: Task<{ twice: number }>) => {});
  stateOf(start.step(double, { when: "true" })).is<{ n: number; twice?: number }>();
  stateOf(start.step(double, { compensation: halve })).is<{ n: number; twice: number }>();
  stateOf(start.parallel([double, { handler: toText, costUnits: 0 }, "remote"])).is<{
    n: string;
    twice: number;
  }>();
  stateOf(start.runWorkflow(start.step(double))).is<{ n: number; twice: number }>();
  stateOf(start.runWorkflow(start, { resultKey: "c" })).is<{ n: number; c: { n: number } }>();
  stateOf(start.waitForApproval("ok")).is<{ n: number; ok: Verdict }>();
  stateOf(start.waitForDecision("ok", { resultKey: "v", when: "true", timeoutMs: 1, onTimeout: "_end" })).is<{
    n: number;
    v?: Verdict;
  }>();
  stateOf(start.waitForInput<{ a: 1 }, "form">("form")).is<{ n: number; form: { a: 1 } }>();
  workflow<{ part: { topic: string } }>("w").runWorkflow(agent, { inputKey: "part" });
  // @ts-expect-error The child needs a topic.
  start.runWorkflow(agent);
  // @ts-expect-error Tasks of one parallel step do not see each other's outputs.
  start.parallel([double, handler("late", (state: { twice: number }) => state)]);
  // @ts-expect-error The step does not merge what the compensation takes.
  start.step(toText, { compensation: halve });
  const careful = handler("careful", (_state: object, task: UndoTask<{ twice: number }>) => {
    // @ts-expect-error The outcome may be unknown.
    task.undo.result.twice satisfies number;
    // @ts-expect-error The item is no way around that check.
    task.item satisfies unknown;
    if (task.undo.outcomeKnown) task.undo.result.twice satisfies number;
    if (task.undo.cause === "failed") task.undo.failure.step satisfies string;
  });
  start.step(double, { compensation: careful });
  start.step(double, { compensation: handler("inline", (_state, task) => ({ was: task.item.twice })) });
  // @ts-expect-error The step does not give what the compensation takes.
  start.step(toText, { compensation: careful });
  // @ts-expect-error A step of its own undoes nothing.
  start.step(careful);

  workflow<Record<string, unknown>>("loose").forEach("any", "remote").waitForWorkflow({ stateKey: "any" });
  await weir.dispatch("registered", { anything: 1 });
}

export async function schemasCompiledButNeverRun(weir: Weir) {
  const input = z.object({ sku: z.string(), count: z.number().default(1) });
  const order = workflow("order", { input });
  stateOf(order).is<{ sku: string; count: number }>();
  await weir.dispatch(order, { sku: "a" });
  // @ts-expect-error -- the schema needs a sku
  await weir.dispatch(order, { count: 2 });

  const begun: ReturnType<typeof workflow<{ n: number }>> = workflow("begun");
  await weir.dispatch(begun, { n: 1 });

  const state = v.object({ count: v.pipe(v.number(), v.transform(String)) });
  const output = z.object({ size: z.enum(["small", "large"]), paid: z.boolean().default(false) });
  const both = handler({ name: "both", state, output }, async ({ count }) => ({
    size: count.length > 1 ? "large" : "small",
    _next_step: "x",
  }));
  type Sized = { sku: string; count: number; size: "small" | "large"; paid: boolean };
  stateOf(order.step(both)).is<Sized>();
  stateOf(order.parallel([both])).is<Sized>();
  stateOf(order.step(handler({ name: "output", output }, () => ({ size: "small" })))).is<Sized>();
  const onlyState = handler({ name: "state", state }, ({ count }) => ({ text: count }));
  stateOf(order.step(onlyState)).is<{ sku: string; count: number; text: string }>();
  stateOf(order.step(handler({ name: "void", state }, () => {}))).is<{ sku: string; count: number }>();
  // @ts-expect-error -- no step provides the count
  workflow<{ sku: string }>("w").step(both);
  // @ts-expect-error -- the output has no such size
  handler({ name: "wrong", output }, () => ({ size: "huge" }));
  // @ts-expect-error -- the schema has turned the count into text
  handler({ name: "wrong", state }, (given: { count: number }) => given);
  const annotated = handler({ name: "annotated", output }, (_: { other: string }) => ({ size: "small" }));
  // @ts-expect-error -- no step provides that key
  order.step(annotated);

  const plain: Handler<object, { size: "small" }, unknown> = handler({ name: "plain" }, () => ({
    size: "small",
  }));
  order.step(plain).step(handler({ name: "inline" }, ({ count }) => ({ next: count + 1 })));

  const each = handler({ name: "each", state }, (_, task: Task<string>) => ({ length: task.item.length }));
  workflow<{ count: number; words: string[] }>("w").forEach("words", each);
  // @ts-expect-error -- the items are not text
  workflow<{ count: number; words: number[] }>("w").forEach("words", each);
  const undo = handler(
    { name: "undo", state },
    (_, task: UndoTask<{ paid: boolean }>) => void task.undo.result,
  );
  order.step(both, { compensation: undo });
  // @ts-expect-error -- this step's result is another
  order.step(onlyState, { compensation: undo });

  workflow<{ sku: string; count: number }>("parent").runWorkflow(order);
  workflow<{ orders: { sku: string; count: number }[] }>("parent").startWorkflows("orders", order);
  // @ts-expect-error -- a child gets no defaults
  workflow<{ sku: string }>("parent").runWorkflow(order);
  // @ts-expect-error -- a child gets no defaults
  workflow<{ orders: { sku: string }[] }>("parent").startWorkflows("orders", order);
}
