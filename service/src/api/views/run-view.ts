import { create } from "@bufbuild/protobuf";
import * as pb from "@weir/sdk/proto";
import type { Breach } from "../../engine/errors.js";
import type { Limits } from "../../engine/limits.js";
import { type Failure, rootIdOf, type Run, statusOf, stepOf } from "../../engine/run.js";
import { firstOf } from "../../engine/tree.js";
import { timestampOf } from "./time.js";

export function breachView({ limitName, limit, needed }: Breach): pb.BudgetExceeded {
  return { $typeName: "weir.v1.BudgetExceeded", limitName, limit: BigInt(limit), needed: BigInt(needed) };
}

export function budgetView(limits: Limits): pb.Budget {
  const maxCostUnits = limits.maxCostUnits === undefined ? undefined : BigInt(limits.maxCostUnits);
  return { $typeName: "weir.v1.Budget", ...limits, maxCostUnits };
}

export function failureView(
  { reason, message, breach, dependencyIds = [] }: Failure,
  step: string,
): pb.Failure {
  const budget = breach && breachView(breach);
  return { $typeName: "weir.v1.Failure", reason, message, step, budget, dependencyIds: [...dependencyIds] };
}

function waitView(run: Run, whole: boolean): pb.Wait | undefined {
  const view = run.end ? undefined : stepOf(run).view?.(run);
  if (!view) return undefined;
  const { type, mode, quorum, groupKey, wakeAtMs, members } = view;
  const wakeTime = wakeAtMs === undefined ? undefined : timestampOf(wakeAtMs);
  const wait = create(pb.WaitSchema, { type, mode, quorum, groupKey, wakeTime });
  if (!members) return wait;
  wait.totalCount = members.all.length;
  wait.matchedCount = members.matched;
  wait.failedCount = members.failed;
  if (whole) {
    wait.waitingFor = [...members.all];
    for (const member of members.all) wait[members.standing(member)].push(member);
  }
  return wait;
}

function tasksView(run: Run): pb.TaskProgress | undefined {
  const { work } = run;
  const plan = stepOf(run).task;
  if (!work || !plan || run.end) return undefined;
  const retryAtMs = firstOf(work.retries)?.atMs;
  return {
    $typeName: "weir.v1.TaskProgress",
    handler: plan.handler,
    queue: plan.queue,
    totalCount: work.total,
    queuedCount: work.total - work.fresh,
    leasedCount: work.leases.size,
    retryingCount: work.retries.size,
    succeededCount: work.succeeded,
    failedCount: work.failures.size,
    retryTime: retryAtMs ? timestampOf(retryAtMs) : undefined,
    lastError: work.lastError,
  };
}

/** Unless `whole`, without the state and the lists of a wait. */
export function runView(run: Run, whole = true): pb.Run {
  const { plan, origin, end } = run;
  const step = stepOf(run).name;
  return {
    $typeName: "weir.v1.Run",
    id: run.id,
    workflowName: plan.name,
    status: statusOf(run),
    currentStep: step,
    currentStepIndex: run.stepIndex,
    totalSteps: plan.steps.length,
    stateJson: whole ? run.state.json : "",
    definitionVersion: plan.version,
    definitionHash: plan.hash,
    idempotencyKey: origin.key ?? "",
    budget: {
      $typeName: "weir.v1.BudgetStatus",
      limits: budgetView(run.limits),
      usage: {
        $typeName: "weir.v1.BudgetUsage",
        transitions: run.transitions,
        costUnits: BigInt(run.costUnits),
        startedWorkflows: run.startedRuns,
        stateBytes: run.state.bytes,
        reservedCostUnits: BigInt(run.work?.reservedCost ?? 0),
      },
    },
    wait: waitView(run, whole),
    failure: end?.failure && failureView(end.failure, step),
    startedByRunId: origin.parent?.id ?? "",
    labels: Object.fromEntries(origin.labels),
    sequence: BigInt(run.sequence),
    createTime: timestampOf(origin.createdUs / 1000),
    endTime: end && timestampOf(end.timeMs),
    pendingSignals: run.signals.map(({ name }) => name),
    tasks: tasksView(run),
    cancelReason: end?.cancelReason ?? "",
    rootRunId: rootIdOf(run),
  };
}
