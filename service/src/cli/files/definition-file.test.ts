import { readFileSync } from "node:fs";
import { join } from "node:path";
import { toJsonString } from "@bufbuild/protobuf";
import { expect, test } from "@jest/globals";
import { WaitMode, WorkflowSchema } from "@weir/sdk/proto";
import { DefinitionFile } from "./definition-file.js";
import { planOf } from "./validate.js";

const survey = readFileSync(join(__dirname, "../../../../examples/workflows/survey.yaml"), "utf8");
const read = (text: string) => new DefinitionFile("a.yaml", text);
const hashOf = (text: string) => planOf(read(text)).hash;
const withSteps = (...lines: string[]) => ["name: a", "steps:", ...lines].join("\n");

test("values take the types of their fields", () => {
  const { definition } = read(survey);
  expect(definition).toMatchObject({ version: "2", budget: { maxTreeCostUnits: 100n } });
  expect(definition.steps[1]?.kind.value).toMatchObject({ mode: WaitMode.QUORUM, cancelRemaining: true });
});

test("an accent gives one name however it was typed, and an escape stays as it is", () => {
  for (const name of ["caf\u00e9", "cafe\u0301"])
    expect(read(`name: ${name}`).definition.name).toBe("caf\u00e9");
  expect(read('name: "cafe\\u0301"').definition.name).toBe("cafe\u0301");
});

test.each(["1.10", "007", "1e3", "true", "2026-01-02"])("the version %s stays as typed", (version) => {
  expect(read(`version: ${version}`).definition.version).toBe(version);
});

test("a long integer keeps every digit", () => {
  const { budget } = read("budget: {max_cost_units: 9007199254740993}").definition;
  expect(budget?.maxCostUnits).toBe(9007199254740993n);
});

test.each([
  ["500ms", 0n, 500_000_000],
  ["1.5s", 1n, 500_000_000],
  ["1h30m", 5400n, 0],
  ["2 days 1 min", 172_860n, 0],
  ["0", 0n, 0],
])("%s is a duration", (text, seconds, nanos) => {
  expect(read(`timeout: ${text}`).definition.timeout).toMatchObject({ seconds, nanos });
});

test.each([
  ["CRLF", survey.replaceAll("\n", "\r\n")],
  ["CR", survey.replaceAll("\n", "\r")],
  [
    "camel case",
    survey.replace(/\w+:/g, (name) => name.replace(/_(.)/g, (_, next: string) => next.toUpperCase())),
  ],
  ["a full enum name", survey.replace("mode: quorum", "mode: WAIT_MODE_QUORUM")],
  ["a schema and a null", `$schema: schema.json\nqueue: null\n${survey}`],
  ["JSON", toJsonString(WorkflowSchema, read(survey).definition)],
  [
    "JSON with tabs",
    toJsonString(WorkflowSchema, read(survey).definition, { prettySpaces: 1 }).replace(/^ +/gm, "\t"),
  ],
])("%s gives the same hash", (_name, text) => {
  expect(hashOf(text)).toBe(hashOf(survey));
});

test("aliases and merges are spelled out", () => {
  const first = "- task: &a {handler: h, queue: q}";
  expect(hashOf(withSteps(first, "- task: *a", "- task: {queue: r, <<: *a}"))).toBe(
    hashOf(withSteps(first, first, "- task: {handler: h, queue: r}")),
  );
});

test.each([
  [
    survey.replace("mode: quorum", "mode: most"),
    'a.yaml:26: steps[1].wait_for_workflows.mode: must be one of all, any, quorum, not "most"',
  ],
  ["", "a.yaml:1: must be a mapping"],
  ["name:\u00a0a\nqueue: b", "the line holds a no-break"],
  ["name: a\n\u00a0\u00a0queue: b", "a.yaml:2: \u00a0\u00a0queue: holds a no-break"],
  ["name: a\nname: b", "a.yaml:2: Map keys must be unique"],
  ["name: a\n---\nname: b", "a.yaml:2: a file holds one workflow only"],
  ["name: a\nstep: []", "a.yaml:2: step: is not a field here"],
  ["name: a\ntimeout: 30", "a.yaml:2: timeout: must be a duration with a unit"],
  ["timeout: 1h30", "a.yaml:1: timeout: must be a duration"],
  ["timeout: 1M", "a.yaml:1: timeout: must be a duration"],
  ["priority: 1.000", "a.yaml:1: priority: must be a whole number"],
  ["priority: 3000000000", "a.yaml:1: priority: must be a number that fits in 32 bits"],
  ["budget:\n  max_cost_units:\nname: a", "a.yaml:2: budget.max_cost_units: has no value"],
  [
    "budget:\n  max_tree_runs: 1\n  maxTreeRuns: 2",
    "a.yaml:3: budget.max_tree_runs: cannot be given together",
  ],
  ["retry: &a {<<: *a}", "a.yaml:1: the alias *a is inside its own anchor"],
  ["n\0a\0m\0e\0", "a.yaml: is not UTF-8"],
  ['"\\e[2J": 1', "a.yaml:1: \\u001b[2J: is not a field"],
  [
    withSteps("- task: {handler: h}", "  delay: {duration: 1s}"),
    "a.yaml:4: steps[0].delay: cannot be given together with task",
  ],
  [
    withSteps("- waitForSignal: {filter: {match: {n: 9007199254740993}}}"),
    "a.yaml:3: steps[0].wait_for_signal.filter.match: cannot hold",
  ],
  [withSteps("- name: b", "  task: {queue: q}"), "a.yaml:4: steps[0].task.handler: "],
  [
    withSteps("- task:", "    handler: h", "    nextSteps:", "    - nowhere"),
    'a.yaml:6: steps[0].task.next_steps[0]: no step is named "nowhere"',
  ],
])("mistake %# is named with its place", (text, message) => {
  expect(() => hashOf(text)).toThrow(message);
});

const gateWith = (line: string) => withSteps("- gate: {kind: approval}", `  ${line}`);
const promptOf = (text: string) => withSteps("- gate:", `    prompt: ${text}`, "    kind: approval");
const matching = (text: string) =>
  withSteps("- wait_for_signal:", `    filter: {match: ${text}}`, "    name: go");

test.each([
  ...[
    "! state.done",
    "!state.done",
    "!has(state.done)",
    "!(state.a && state.b)",
    "!! state.done",
    "!!str state.done",
    "!!state.done",
    "! 'state.done'",
    "&& state.done",
    "state.a ? state.b : state.c",
    "state.done # && state.paid",
    '"a" == state.b',
    "[1].exists(n, n == state.n)",
    "{'a': true}",
  ].map((condition) => gateWith(`when: ${condition}`)),
  ...[
    "Ship build #42?",
    "Pay order # 42",
    "#1 priority",
    "&c. to follow",
    "*now*",
    "Note: ship",
    "! Urgent",
  ].map(promptOf),
  ...["{zip: 01234}", "{phone: +48123}", "{id: [0x1F]}", "{name: Smith, John}", "{a: ! b}"].map(matching),
  gateWith("name: build #2"),
  withSteps("- wait_for_signal:", "    filter: {match: {channel: #general", "      }}"),
  withSteps("- wait_for_signals:", "    names: [legal", "      finance]"),
  "name: &n 007\nsteps:\n- wait_for_signal: {name: go,\n    filter: {match: {n: 7, m: &m 007, o: *m, p: *n}}}",
])("what YAML would misread is refused with its line: %j", (text) => {
  expect(() => read(text)).toThrow(/^a\.yaml:4: .*quote it/);
});

test("quotes, comments after names and numbers, and anchors in use are read as meant", () => {
  const { steps, priority } = read(
    [
      "priority: 3 #high",
      "steps:",
      "- name: &first ask # the first",
      '  when: "! state.done" # once',
      "  gate:",
      "    prompt: Ship C# build 42,",
      "      today?",
      "    on_reject: *first",
      '- wait_for_signal: {filter: {match: {zip: "01234", n: -1.50, none: null, ok: True}}}',
    ].join("\n"),
  ).definition;
  expect([priority, ...steps]).toMatchObject([
    3,
    {
      name: "ask",
      when: "! state.done",
      kind: { value: { prompt: "Ship C# build 42, today?", onReject: "ask" } },
    },
    { kind: { value: { filter: { match: { zip: "01234", n: -1.5, none: null, ok: true } } } } },
  ]);
});
