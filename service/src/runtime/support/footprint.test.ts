import { randomUUID } from "node:crypto";
import type { JsonObject } from "@bufbuild/protobuf";
import { describe, expect, test } from "@jest/globals";
import { measure, received } from "../../../test/heap.js";
import { forEach, planOf, range, start, START_MS, task } from "../../../test/scenario.js";
import { Harvest } from "../../engine/commands/dependencies.js";
import { programOf } from "../../engine/conditions/program.js";
import { type Command, decide, dispatch } from "../../engine/decide.js";
import { readObject } from "../../engine/json/read.js";
import type { Result } from "../../engine/model/attempts.js";
import { blankRun } from "../../engine/model/blank-run.js";
import { type Origin, type Run, stepOf } from "../../engine/model/run.js";
import { fromSnapshot, toSnapshot } from "../../engine/snapshot.js";
import { entityHeapBytes, Footprint } from "./footprint.js";

const MIB = 1024 * 1024;
const ID = "5b0e1c52-7d1f-4f0a-9c53-0d3c8f6a2e17";
const RUN_ID = "a".repeat(40);
const DOC = "x".repeat(500_000);
const WAIT = { wait_for_signal: { name: "go" } };

function begin(steps: JsonObject[], input: object | string, given: Partial<Origin> = {}, id = RUN_ID) {
  const origin = { namespace: "default", createdUs: 1, labels: [], pins: [], ...given };
  return dispatch({ id, plan: planOf(steps), origin, input: readObject(received(input), "input") }, START_MS)
    .run;
}

const send = (run: Run, command: Command) => decide(run, command, START_MS).run;
const signal = (run: Run, name: string, data: object, signalId = "") =>
  send(run, { kind: "signal", name, data: received(data), signalId });

function lease(run: Run) {
  const { queue, handler } = stepOf(run).task!;
  const poll = { queue, handler, declaredCost: 0, workerId: "w", maxTasks: 1, maxBytes: Infinity };
  return decide(run, { kind: "lease", ...poll }, START_MS);
}

function report(before: Run, result: Result) {
  const { run, answer } = lease(before);
  return send(run, { kind: "report", ...answer[0]!, result });
}

const work = (run: Run, output: object) => report(run, { kind: "output", json: received(output) });

function withSteps(count: number, outputOf: (index: number) => string) {
  const { run, answer } = lease(begin([task("a")], {}));
  return range(count).reduce((before, index) => {
    const action = {
      kind: "end",
      outcome: { output: received(outputOf(index)) },
      cost: 0,
      attemptCost: 0,
    } as const;
    return send(before, { kind: "callStep", ...answer[0]!, key: received(`step#${index}`), action });
  }, run);
}

describe("a run takes no more memory than is counted for it", () => {
  const small: Record<string, () => Run> = {
    "an input whose large key was dropped": () =>
      work(begin([task("a")], { id: ID, doc: DOC }), { doc: null }),
    "an output whose large key was dropped": () =>
      work(work(begin([task("a"), task("b")], {}), { id: ID, doc: DOC }), { doc: null }),
    "a signal whose large key was dropped": () =>
      work(signal(begin([WAIT, task("a")], {}), "go", { id: ID, doc: DOC }), { doc: null }),
    "a snapshot whose large key was dropped": () => {
      const run = begin([task("a")], { id: ID, doc: DOC });
      return work(fromSnapshot(toSnapshot(run), blankRun(run.id, run.plan, run.origin))!, { doc: null });
    },
    "a dependency's state whose large key was dropped": () => {
      const run = begin([{ wait_for_workflow: { run_id: RUN_ID } }, task("a")], {});
      const harvest = new Harvest(run);
      harvest.add(RUN_ID, received({ id: ID, doc: DOC }));
      const sightings = [{ id: RUN_ID, sequence: 1, outcome: "completed" as const }];
      return work(
        send(run, { kind: "look", epoch: run.progress.wait!.epoch, sightings, missingIds: [], harvest }),
        {
          doc: null,
        },
      );
    },
    "a long error message": () =>
      report(begin([task("a")], {}), { kind: "error", message: received(DOC), stack: "", permanent: false }),
    "an output amid white space": () =>
      report(begin([task("a")], {}), {
        kind: "output",
        json: received(`${" ".repeat(500_000)}{"id":"${ID}"}`),
      }),
  };

  test.each(Object.entries(small))("and little after %s", (_name, make) => {
    const { sample, bytes } = measure(20, make);
    expect(entityHeapBytes(sample)).toBeLessThan(20_000);
    expect(bytes).toBeLessThan(DOC.length / 5);
  });

  const keys = Object.fromEntries(range(4200).map((index) => [`key_number_${index}`, "a value of its own"]));
  const large: Record<string, () => Run> = {
    "two-byte text": () => begin([WAIT], { doc: `ł${randomUUID()}${DOC}` }),
    "ASCII that was cut from two-byte text": () =>
      work(begin([task("a")], { doc: randomUUID() + DOC, other: "ł" }), { other: 0 }),
    "very many keys": () => begin([WAIT], keys),
    "very many items": () => lease(begin([forEach()], { items: range(50_000) })).run,
    "a for-each beside a large state": () =>
      lease(begin([forEach()], { items: [1], ...keys, doc: `ł${DOC}` })).run,
    "a start of very many runs": () => begin([start()], { items: range(5000) }),
    "a wait for very many long keys": () =>
      begin([{ wait_for_workflows: { state_key: "keys", by_key: true } }], {
        keys: range(1000).map((index) => `${index}${"ł".repeat(400)}`),
      }),
    "very many stored steps": () => withSteps(3000, (index) => `${index}`),
    "long stored steps": () => withSteps(20, (index) => `"ł${index}${"x".repeat(20_000)}"`),
    "signals that are not taken": () =>
      range(900).reduce(
        (run, index) => signal(run, received("ł".repeat(100)), {}, received(`${index}`.padEnd(250))),
        begin([WAIT], {}),
      ),
  };

  test.each(Object.entries(large))("with %s", (_name, make) => {
    // A read of a run makes its state's text, which the run must not keep.
    const { sample, bytes } = measure(8, () => {
      const run = make();
      return Buffer.byteLength(run.state.json) ? run : undefined;
    });
    expect(entityHeapBytes(sample!)).toBeGreaterThan(bytes);
    expect(entityHeapBytes(sample!)).toBeLessThan(6 * bytes);
  });

  test("and a long text counts for little more than it takes, so that the cache holds as many runs as fit", () => {
    expect(entityHeapBytes(begin([WAIT], { doc: DOC, other: "ł" }))).toBeLessThan(1.2 * DOC.length);
  });
});

describe("a plan takes no more memory than is counted for it", () => {
  const nested = (depth: number, steps: JsonObject[]): JsonObject[] =>
    depth === 0
      ? steps
      : [{ run_workflow: { definition: { name: "child", steps: nested(depth - 1, steps) } } }];
  const times = (count: number, step: JsonObject) => range(count).map(() => step);
  const handler = { handler: "h" };

  test.each<[string, JsonObject[]]>([
    ["tasks", times(500, { task: handler })],
    ["conditions", times(500, { task: handler, when: 'state.n > 1 && state.kind == "a"' })],
    ["compensations", times(500, { task: handler, compensation: handler })],
    ["parallel tasks", times(20, { parallel: { tasks: times(100, handler) } })],
    ["jumps", times(100, { task: { ...handler, next_steps: range(100).map(String) } })],
    ["named runs", [{ wait_for_workflows: { run_ids: range(5000).map(String) } }]],
    ["many children", times(200, { ...start(), name: "" })],
    ["deep children", nested(10, times(50, { gate: { kind: 1, prompt: `ł${"x".repeat(1000)}` } }))],
  ])("with %s", (_name, steps) => {
    const { sample, bytes } = measure(8, () => planOf(JSON.parse(received(steps))));
    expect(sample.heapBytes).toBeGreaterThan(bytes);
    expect(sample.heapBytes).toBeLessThan(4 * bytes);
  });
});

test.each([
  ["ordinary", 4000, 'state.n > 1 && state.kind == "a" || has(state.x)'],
  ["long", 100, range(400).fill(0).join(">1||") + ">1"],
  ["deep", 400, `state${".a".repeat(100)}`],
  ["wordy", 500, `state.a == "${"x".repeat(2000)}"`],
])("the programs of %s conditions stay within their cache's bound", (_name, count, source) => {
  const { bytes } = measure(count, (index) => void programOf(`${index} == 0 || ${source}`, "when"));
  expect(bytes * count).toBeLessThan(16 * MIB);
});

test("a footprint counts a shared plan once, and for as long as a run has it", () => {
  const first = begin([WAIT], {});
  const [second, grown] = [{ ...first, id: "second" }, signal(first, "other", { doc: DOC })];
  const footprint = new Footprint();
  for (const run of [first, second, grown]) footprint.set(run);
  expect(footprint.bytes).toBe(entityHeapBytes(grown) + entityHeapBytes(second) + first.plan.heapBytes);
  footprint.delete(first.id);
  expect(footprint.bytes).toBe(entityHeapBytes(second) + first.plan.heapBytes);
  footprint.delete(second.id);
  expect(footprint.bytes).toBe(0);
});

test("a run with one leased task takes no more than is counted, whatever its names", () => {
  const plan = planOf([task("ł".repeat(128), { queue: "ł".repeat(128) })]);
  const origin = { namespace: "default", createdUs: 1, labels: [], pins: [] };
  const { sample, bytes } = measure(
    2000,
    () => lease(dispatch({ id: RUN_ID, plan, origin, input: "{}" }, START_MS).run).run,
  );
  expect(entityHeapBytes(sample)).toBeGreaterThan(bytes);
});
