import { expect, test } from "@jest/globals";
import { planOf, range, refusalOf, scenario } from "../../../test/scenario.js";
import { dispatch } from "../decide.js";

const NOW = { delay: { duration: "0s" } };

/** Whether the condition holds, or why it failed the run. It spares large states the scenario's checks. */
function verdict(when: string | string[], state: object | string = {}) {
  const cases = [when].flat().map((each) => ({ when: each, next_step: "_end" }));
  const plan = planOf([{ branch: { cases } }, { wait_for_signal: { name: "never" } }]);
  const origin = { namespace: "default", createdUs: 1, labels: [], pins: [] };
  const input = typeof state === "string" ? state : JSON.stringify(state);
  const { run } = dispatch({ id: "0", plan, origin, input }, 0);
  return run.end?.failure?.message ?? run.end !== undefined;
}

test.each<[string, string, boolean]>([
  ["state.id == 9007199254740993", '{"id":9007199254740993}', true],
  ["state.id == 9007199254740992", '{"id":9007199254740993}', false],
  ["state.n + 1 == 3 && state.x < 2 && state.n > 1.5", '{"n":2,"x":1.5}', true],
  ["has(state.a) || has(state.b.c)", '{"b":{}}', false],
  ['state["a b"] == null && size(state) == 1', '{"a b":null}', true],
  ['state.a.__proto__ == 1 && state.a["$typeName"] == "x"', '{"a":{"__proto__":1,"$typeName":"x"}}', true],
  ["state.l.map(x, x * 2) == [2, 4] && state.l.filter(x, x > 1) == [2]", '{"l":[1,2]}', true],
  ["state.l.map(x, state.l + [x]) == [[1, 2, 1], [1, 2, 2]]", '{"l":[1,2]}', true],
])("%s on %s is %s", (when, state, holds) => {
  expect(verdict(when, state)).toBe(holds);
});

test("a missing key, or a result that is no boolean, fails the run", () => {
  expect(scenario([{ ...NOW, when: "state.n > 1" }]).failure).toMatch(/^INVALID_STATE: .*not found: n/);
  expect(verdict("state.n", { n: 1 })).toContain("neither true nor false");
});

test.each([
  ["state.n >", "is not a CEL expression"],
  ["n > 1", "is written state.n"],
  ["launch(state)", "no function"],
  ["state.l.all(a, state.l.all(b, a == b))", "inside another"],
  ["state.l.all(state, true)", "may not name"],
  ["state.s.matches(state.pattern)", "written out"],
  ["(".repeat(1000) + "true" + ")".repeat(1000), "brackets"],
  ["1+".repeat(1000) + "1", "levels deep"],
])("refuses source %#", (when, problem) => {
  expect(refusalOf(() => planOf([{ ...NOW, when }])).message).toMatch(
    new RegExp(`steps\\[0\\].when: .*${problem}`),
  );
});

test("the conditions of a definition and of its inline children share one size limit", () => {
  const steps = (count: number) => range(count).map(() => ({ ...NOW, when: "true".padEnd(2048) }));
  const nested = (count: number) => [
    ...steps(16),
    { run_workflow: { definition: { name: "c", steps: steps(count) } } },
  ];
  expect(planOf(nested(16)).steps).toHaveLength(17);
  expect(refusalOf(() => planOf(nested(17))).message).toContain("65536 bytes in all");
});

const results = range(5000).map((index) => ({ index, output: { ok: true, day: "2024-01-02" } }));

test.each([
  "state.out.results.all(r, r.output.ok && r.index < state.out.total)",
  "size(state.out.results.filter(r, r.output.ok)) == state.out.total",
  "4999 in state.out.results.map(r, r.index)",
  "state.out.results.filter(r, r.index > 0).all(r, r.output.ok)",
  "state.out.results.exists_one(r, r.index == size(state.out.results) - 1)",
  'state.out.results.all(r, r.output.day.matches("^2024-"))',
])("%s holds over 5,000 results", (when) => {
  expect(verdict(when, { out: { total: 5000, results } })).toBe(true);
});

const text = "ab".repeat(1_500_000);

test.each<[string, object]>([
  ["state.l.all(x, x in state.l)", { l: range(20_000) }],
  ["state.l.all(x, x >= 0)", { l: range(400_000) }],
  ['state.text.matches("(.*a){900}c")', { text: text.slice(0, 20_000) }],
  ['state.text.matches("a[ab]{900}c")', { text: text.slice(0, 20_000) }],
  ["size(state.text + state.text + state.text) > 0", { text }],
  ["int(state.digits) > 0", { digits: "1".repeat(1_000_000) }],
  ['state.l.all(x, timestamp(x).getHours("Europe/Paris") >= 0)', { l: range(5000) }],
])("%s is too costly to begin", (when, state) => {
  expect(verdict(when, state)).toContain("ceiling on the cost of a condition");
});

test("the cases of a branch read the largest state once, and share one ceiling", () => {
  expect(
    verdict([...range(99).map(() => "!has(state.l) || size(state.l) == 0"), "true"], { l: [text] }),
  ).toBe(true);
  expect(
    verdict(
      range(100).map(() => 'state.text.contains("c")'),
      { text },
    ),
  ).toContain("ceiling on the cost");
});
