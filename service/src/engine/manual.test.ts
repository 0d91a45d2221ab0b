import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fromJsonString } from "@bufbuild/protobuf";
import { createValidator } from "@bufbuild/protovalidate";
import { expect, test } from "@jest/globals";
import { WorkflowSchema } from "@weir/sdk/proto";
import { compile } from "./compile.js";
import { CEILINGS } from "./support/ceilings.js";

const validator = createValidator();
const page = (name: string) => readFileSync(join(__dirname, "../../../docs", name), "utf8");
const blocksOf = (name: string) =>
  [...page(name).matchAll(/^```json\n(.*?)\n```$/gms)].map(([, json]) => json!);

test.each(["workflows.md", "guardrails.md", "waits.md", "workers.md"])(
  "every definition in %s is valid",
  (name) => {
    const blocks = blocksOf(name);
    expect(blocks).not.toHaveLength(0);
    for (const json of blocks) {
      const definition = fromJsonString(WorkflowSchema, json);
      expect(validator.validate(WorkflowSchema, definition)).toMatchObject({ kind: "valid" });
      expect(compile(definition).steps).toHaveLength(definition.steps.length);
    }
  },
);

test("the example of a hash is right", () => {
  const json = blocksOf("workflows.md").at(-1)!;
  const [hash] = /\b[0-9a-f]{64}\b/.exec(page("workflows.md"))!;
  expect(compile(fromJsonString(WorkflowSchema, json))).toMatchObject({ canonicalJson: json, hash });
});

test("the table of ceilings agrees with the code", () => {
  const labels: Record<keyof typeof CEILINGS, string> = {
    stateBytes: "Size of a state",
    jsonDepth: "Levels of JSON nesting",
    transitions: "Transitions of a run",
    forEachItems: "Items of a for-each",
    runsPerStep: "Runs in one start or wait",
    generations: "Generations of started runs",
    pendingSignals: "Signals not yet taken",
    pendingSignalBytes: "Size of signals not yet taken",
    definitionBytes: "Size of a definition",
    treeRuns: "Runs of a tree",
    undoBytes: "Size of what is kept to undo",
    lateUndoBytes: "The same, with late outputs",
    treeBranches: "Subtrees with limits, in a tree",
    handlerBytes: "Steps of a run's open tasks",
    handlerRunWaits: "Open waits for runs",
    chunkBytes: "A chunk",
    streamBytes: "A run's stream",
    artifacts: "Artifacts of a run",
    artifactBytes: "An artifact",
    allArtifactBytes: "Size of a run's artifacts",
    conditionCost: "Cost of a condition",
    conditionBytes: "Bytes of all conditions",
  };
  const [tables] = page("limits.md").split("\n## Requests");
  const units = { undefined: 1, KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30 };
  const documented = [...tables!.matchAll(/^\| (.+?) +\| ([\d,]+)(?: ([KMG]iB))? +\|/gm)].map(
    ([, label, amount, unit]) => [
      label,
      Number(amount!.replaceAll(",", "")) * units[unit as keyof typeof units],
    ],
  );
  expect(Object.fromEntries(documented)).toEqual({
    ...Object.fromEntries(
      Object.entries(CEILINGS).map(([key, most]) => [labels[key as keyof typeof CEILINGS], most]),
    ),
    "A [step's](agents.md#steps) result": CEILINGS.stateBytes,
  });
});
