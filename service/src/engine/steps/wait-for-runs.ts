import { RunStatus, type WaitForWorkflow, type WaitForWorkflows, WaitMode, WaitType } from "@weir/sdk/proto";
import { describe, stringOf } from "../json/text.js";
import { aboveCeiling, invalidState } from "../model/budget.js";
import type { Behaviour, DependencyPlan, StepContext, WaitView } from "../model/plan.js";
import { DependencyWait } from "../model/progress/dependencies.js";
import { ALL, compileQuorum, successesNeeded } from "../model/quorum.js";
import type { Failure, Run } from "../model/run.js";
import { CEILINGS } from "../support/ceilings.js";
import { invalid, quote } from "../support/errors.js";
import { isKey, isRunId } from "../support/ids.js";
import { trimmed } from "../support/strings.js";
import { lacking } from "./state-keys.js";

// A step here only opens the wait. It ends on a look at the dependencies: see commands/dependencies.ts.

type Source = (run: Run) => readonly string[] | Failure;

const STANDINGS = { active: "remaining", completed: "matched", failed: "failed" } as const;

export function unknownRuns(ids: readonly string[]): Failure {
  const named = ids.slice(0, 5).map(quote).join(", ");
  return {
    ...invalidState(`no run in this namespace has the id ${named}`),
    dependencyIds: ids.filter(isRunId),
  };
}

function literal(
  ids: readonly string[],
  byKey: boolean,
  pathOf: (index: number) => string,
  context: StepContext,
): Source {
  ids.forEach((id, index) => {
    if (!byKey) context.needs.runs.push({ path: pathOf(index), id });
    else if (!id.trim()) throw invalid(pathOf(index), "must not be blank");
  });
  return () => ids;
}

function fromState(key: string, many: boolean): Source {
  return ({ state }) => {
    const one = stringOf(state.get(key) ?? "");
    if (one !== undefined) return [one];
    const items = state.items(key);
    if (!items || (!many && items.length !== 1)) return lacking(state, key, many ? "run ids" : "one run id");
    const odd = items.find((item) => stringOf(item) === undefined);
    if (odd !== undefined)
      return invalidState(`${quote(key)} lists ${describe(odd)}, but a run id is a string`);
    return items.map((item) => stringOf(item) ?? "");
  };
}

function fromGroup(group: string, { definition, path }: StepContext): Source {
  if (!definition.steps.some(({ kind }) => kind.case === "startWorkflows" && kind.value.groupKey === group)) {
    throw invalid(`${path}.group_key`, `no step starts the group ${quote(group)}`);
  }
  return ({ family: { groups } }) =>
    groups.get(group) ?? invalidState(`the group ${quote(group)} has not been started`);
}

export function unfit(
  ids: readonly string[],
  { quorum, byKey }: Pick<DependencyPlan, "quorum" | "byKey">,
): Failure | undefined {
  const malformed = ids.filter((id) => !(byKey ? isKey(id) : isRunId(id)));
  if (malformed.length > 0)
    return byKey
      ? invalidState(`${quote(malformed[0] ?? "")} is blank or too long for a key`)
      : unknownRuns(malformed);
  const needed = successesNeeded(quorum, ids.length);
  if (needed > ids.length) {
    return invalidState(
      `the step needs ${String(needed)} to complete, but has ${String(ids.length)} runs to wait for`,
    );
  }
  return aboveCeiling("runs in one wait", CEILINGS.runsPerStep, ids.length);
}

export function runsView(
  { ids, completed, failed, members }: DependencyWait,
  { quorum, byKey }: DependencyPlan,
): WaitView {
  return {
    type: WaitType.WORKFLOW,
    ...quorum,
    byKey,
    members: {
      all: ids,
      matched: completed,
      failed,
      standing: (id) => STANDINGS[members.get(id)?.outcome ?? "active"],
    },
  };
}

export function runWait(source: Source, dependencies: DependencyPlan, groupKey = ""): Behaviour {
  const { resultKey, byKey } = dependencies;
  return {
    status: RunStatus.WAITING_FOR_WORKFLOWS,
    dependencies,
    resultKey,
    advance(decision): void {
      if (decision.run.progress.wait) return;
      const found = source(decision.run);
      if ("reason" in found) {
        decision.fail(found);
        return;
      }
      const ids = [...new Set(byKey ? found.map(trimmed) : found)];
      if (decision.fail(unfit(ids, dependencies))) return;
      if (ids.length > 0) decision.emit({ type: "waitOpened", note: true, ids });
      else decision.completeStep(resultKey ? [[resultKey, "{}"]] : []);
    },
    view: ({ progress: { wait } }) => wait && { ...runsView(wait, dependencies), groupKey },
  };
}

export function waitForWorkflow(
  { source, resultKey, byKey }: WaitForWorkflow,
  context: StepContext,
): Behaviour {
  const ids =
    source.case === "runId"
      ? literal([source.value], byKey, () => `${context.path}.run_id`, context)
      : fromState(source.value ?? "", false);
  return runWait(ids, { quorum: ALL, resultKey, keyedById: false, byKey });
}

export function waitForWorkflows(message: WaitForWorkflows, context: StepContext): Behaviour {
  const { runIds, stateKey, groupKey, resultKey, byKey, cancelRemaining } = message;
  const { path } = context;
  // An empty run_ids cannot be told from none, and must not let a forgotten source pass the wait.
  if ([runIds, stateKey, groupKey].filter(({ length }) => length > 0).length !== 1) {
    throw invalid(path, "takes exactly one of run_ids, state_key and group_key");
  }
  const quorum = compileQuorum(
    message,
    path,
    new Set(byKey ? runIds.map((key) => key.trim()) : runIds).size || Infinity,
  );
  if (byKey && groupKey) throw invalid(`${path}.by_key`, "is not for a group, which holds run ids");
  if (cancelRemaining && quorum.mode === WaitMode.ALL)
    throw invalid(`${path}.cancel_remaining`, "needs mode WAIT_MODE_ANY or WAIT_MODE_QUORUM");
  let source = literal(runIds, byKey, (index) => `${path}.run_ids[${String(index)}]`, context);
  if (stateKey) source = fromState(stateKey, true);
  if (groupKey) source = fromGroup(groupKey, context);
  return runWait(source, { quorum, resultKey, keyedById: true, byKey, cancelRemaining }, groupKey);
}
