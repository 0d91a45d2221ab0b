import type { RunWorkflow } from "@weir/sdk/proto";
import { aboveCeiling, exceeded, invalidState } from "../model/budget.js";
import type { Decision } from "../model/decision.js";
import { accountsOf, countsTreeCost, treeLedger, treeRunsExceeded, usesTree } from "../model/ledger-names.js";
import type { Plan, StepContext, Target, WorkflowName } from "../model/plan.js";
import { type Failure, type Lineage, type Pin, rootIdOf, type Run } from "../model/run.js";
import { Need, takePermits } from "../permits/memberships.js";
import { CEILINGS } from "../support/ceilings.js";
import { invalid, quote } from "../support/errors.js";

export function pinOf(run: Run, ref: WorkflowName): Pin | undefined {
  return run.origin.pins.find(({ name, version }) => name === ref.name && version === ref.version);
}

/** What a parent must know of its children's definition. */
export function traitsOf(plan: Plan): Pick<Pin, "maxStateBytes" | "starts"> {
  return { maxStateBytes: plan.budget.maxStateBytes, starts: plan.steps.some(({ start }) => start) };
}

function generationOf(run: Run): number {
  return run.origin.parent?.generation ?? 0;
}

export function lineageUnder(parent: Run): Lineage {
  const generation = generationOf(parent) + 1;
  const countsCost = countsTreeCost(parent) || undefined;
  return { id: parent.id, rootId: rootIdOf(parent), generation, accounts: accountsOf(parent), countsCost };
}

export function compileTarget({ target }: Pick<RunWorkflow, "target">, context: StepContext): Target {
  if (target.case === undefined) throw invalid(context.path, "needs a definition or a workflow");
  const path = `${context.path}.${target.case}`;
  if (target.case === "definition") return { plan: context.compileChild(target.value, path) };
  const ref = { name: target.value.name, version: target.value.version };
  context.needs.workflows.push({ path, ref });
  return { ref };
}

function oversized(
  traits: Pick<Pin, "maxStateBytes">,
  sizes: Iterable<readonly [number, number]>,
): Failure | undefined {
  for (const [index, bytes] of sizes) {
    const failure = exceeded(traits, "maxStateBytes", bytes);
    if (failure)
      return { ...failure, message: `the run for item ${String(index)} cannot start: ${failure.message}` };
  }
  return undefined;
}

/** Whatever would stop one of these children, and so stops them all. `sizes` gives the index and the state's bytes of each. */
export function obstacleToStart(
  run: Run,
  traits: Pick<Pin, "maxStateBytes">,
  sizes: ReadonlyMap<number, number>,
): Failure | undefined {
  return (
    exceeded(run.budget, "maxStartedWorkflows", run.usage.startedRuns + sizes.size) ??
    oversized(traits, sizes) ??
    aboveCeiling("generations of started runs", CEILINGS.generations, generationOf(run) + 1) ??
    treeRunsExceeded(run.budget, !run.origin.parent, 1 + run.usage.startedRuns + sizes.size)
  );
}

/** A root whose children start nothing knows the size of its tree without asking. */
export function needsToStart(run: Run, { starts }: Pick<Pin, "starts">, count: number): Need[] {
  return usesTree(run) || starts
    ? [{ ledger: treeLedger(run), each: { tasks: 0, cost: 0, runs: count } }]
    : [];
}

/** Says whether the run may start children now, and fails it if it never may. */
export function mayStart(decision: Decision, target: Target, sizes: ReadonlyMap<number, number>): boolean {
  const { run } = decision;
  if (sizes.size === 0) return true;
  const traits = target.ref ? pinOf(run, target.ref) : traitsOf(target.plan);
  if (!traits) {
    const name = quote(target.ref?.name ?? "");
    return !decision.fail(invalidState(`the workflow ${name} was not registered when this run began`));
  }
  return (
    !decision.fail(obstacleToStart(run, traits, sizes)) &&
    takePermits(decision, needsToStart(run, traits, sizes.size), 1) > 0
  );
}
