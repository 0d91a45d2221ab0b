import { toJson } from "@bufbuild/protobuf";
import { type Step as StepMessage, StepSchema, type Workflow, WorkflowSchema } from "@weir/sdk/proto";
import canonicalize from "canonicalize";
import { limitsOf } from "./model/budget.js";
import type { Behaviour, Needs, Plan, Step, StepContext } from "./model/plan.js";
import { branch } from "./steps/branch.js";
import { delay } from "./steps/delay.js";
import { forEach } from "./steps/for-each.js";
import { gate } from "./steps/gate.js";
import { guarded } from "./steps/guards.js";
import { parallel } from "./steps/parallel.js";
import { repeat } from "./steps/repeat.js";
import { runWorkflow } from "./steps/run-workflow.js";
import { startWorkflows } from "./steps/start-workflows.js";
import { task } from "./steps/task.js";
import { undoStep } from "./steps/undo.js";
import { waitForWorkflow, waitForWorkflows } from "./steps/wait-for-runs.js";
import { waitForSignal, waitForSignals } from "./steps/wait-for-signals.js";
import { CEILINGS } from "./support/ceilings.js";
import { millisOf } from "./support/duration.js";
import { invalid, quote } from "./support/errors.js";
import { heapBytes, textBytes } from "./support/heap-bytes.js";
import { sha256 } from "./support/ids.js";

type Kind = Exclude<StepMessage["kind"], { case: undefined }>;
type Compiler<Message> = (message: Message, context: StepContext) => Behaviour;

const KINDS: { [K in Kind as K["case"]]: Compiler<K["value"]> } = {
  task,
  forEach,
  startWorkflows,
  waitForWorkflow,
  waitForWorkflows,
  waitForSignal,
  waitForSignals,
  delay,
  branch,
  repeat,
  parallel,
  runWorkflow,
  gate,
};

/** What a step's functions and settings take in memory, besides the message that they were compiled from. */
const STEP_BYTES = 1200;
const NEED_BYTES = 100;

/** A plan keeps its definition, and each task, jump and name in it a second time in compiled form. */
function messageBytes(definition: Workflow): number {
  return 2 * heapBytes(definition);
}

function indexSteps(definition: Workflow, path: string): Map<string, number> {
  const indexes = new Map<string, number>();
  definition.steps.forEach((step, index) => {
    const name = step.name || String(index);
    const at = `${path}.steps[${String(index)}].name`;
    if (name.startsWith("_")) throw invalid(at, `${quote(name)} may not start with "_"`);
    if (indexes.has(name)) throw invalid(at, `an earlier step is named ${quote(name)} too`);
    indexes.set(name, index);
  });
  return indexes;
}

/** Checks what the field rules of the contract cannot, and refuses with the path of the field at fault. */
export function compile(
  definition: Workflow,
  path = "definition",
  conditions: StepContext["conditions"] = { bytes: 0 },
): Plan {
  const stepIndexes = indexSteps(definition, path);
  const needs: Needs = { workflows: [], runs: [] };
  const earlierConditionBytes = conditions.bytes;
  let childrenBytes = 0;
  const compileChild = (child: Workflow, childPath: string): Plan => {
    const plan = compile(child, childPath, conditions);
    // A child's message is a part of this one, and is counted with it.
    childrenBytes += plan.heapBytes - messageBytes(child);
    for (const workflow of plan.needs.workflows) needs.workflows.push(workflow);
    for (const run of plan.needs.runs) needs.runs.push(run);
    return plan;
  };

  const steps = definition.steps.map((message, index): Step => {
    const { name: given, kind, compensation } = message;
    const stepPath = `${path}.steps[${String(index)}]`;
    if (kind.case === undefined) throw invalid(stepPath, "must have a kind, such as task");
    const name = given || String(index);
    const kindPath = `${stepPath}.${StepSchema.field[kind.case].name}`;
    const context = { definition, name, index, path: kindPath, stepIndexes, needs, conditions, compileChild };
    const behaviour = (KINDS[kind.case] as Compiler<unknown>)(kind.value, context);
    const undo = compensation && undoStep(compensation, context, `${stepPath}.compensation`);
    return { name, undo, ...guarded(behaviour, message, context, stepPath) };
  });

  const canonicalJson = canonicalize(toJson(WorkflowSchema, definition, { useProtoFieldName: true })) ?? "";
  if (Buffer.byteLength(canonicalJson) > CEILINGS.definitionBytes) {
    throw invalid(path, `is larger than ${String(CEILINGS.definitionBytes)} bytes as JSON`);
  }
  const { name, version, priority, budget } = definition;
  return {
    name,
    version,
    priority,
    hash: sha256(canonicalJson),
    canonicalJson,
    heapBytes:
      STEP_BYTES * (steps.length + 1) +
      messageBytes(definition) +
      textBytes(canonicalJson.length) +
      NEED_BYTES * (needs.workflows.length + needs.runs.length) +
      childrenBytes,
    budget: limitsOf(budget),
    timeoutMs: definition.timeout && millisOf(definition.timeout),
    compensatesOnFailure: definition.compensateOnFailure,
    hasConditions: conditions.bytes > earlierConditionBytes,
    steps,
    needs,
  };
}

/** The plan of a definition that was checked when it was stored under this hash. */
export function compileStored(definition: Workflow, hash: string): Plan {
  return { ...compile(definition, "definition", { bytes: 0, checked: true }), hash };
}
