import { create } from "@bufbuild/protobuf";
import * as pb from "@weir/sdk/proto";
import { waitViewOf } from "../../engine/handlers/wait-view.js";
import { undoableInFlight } from "../../engine/model/attempts.js";
import type { BudgetLimits } from "../../engine/model/budget.js";
import { awaitsRoom, reservedCost } from "../../engine/model/cost.js";
import type { Artifact } from "../../engine/model/output.js";
import { describeLedger } from "../../engine/model/permits.js";
import { handlersOf } from "../../engine/model/progress/handlers.js";
import { findRetry } from "../../engine/model/progress/work.js";
import { type Failure, rootIdOf, type Run, statusOf, stepOf } from "../../engine/model/run.js";
import { heldBackBy } from "../../engine/permits/memberships.js";
import type { Breach } from "../../engine/support/errors.js";
import { firstOf } from "../../engine/support/tree.js";
import type { TreeUsage } from "../../runtime/replica.js";
import { timestampIfSet, timestampOf } from "./time.js";

const FAILED_STEPS_NAMED = 100;

export function breachView({ limitName, limit, needed }: Breach): pb.BudgetExceeded {
  return { $typeName: "weir.v1.BudgetExceeded", limitName, limit: BigInt(limit), needed: BigInt(needed) };
}

export function bigintIfSet(number: number | undefined): bigint | undefined {
  return number === undefined ? undefined : BigInt(number);
}

export function budgetView(limits: BudgetLimits): pb.Budget {
  return {
    $typeName: "weir.v1.Budget",
    ...limits,
    maxCostUnits: bigintIfSet(limits.maxCostUnits),
    maxTreeCostUnits: bigintIfSet(limits.maxTreeCostUnits),
    maxArtifactBytes: bigintIfSet(limits.maxArtifactBytes),
  };
}

export function artifactView({ name, bytes, contentType, sha256 }: Artifact, timeMs: number): pb.Artifact {
  return {
    $typeName: "weir.v1.Artifact",
    name,
    sizeBytes: BigInt(bytes),
    contentType,
    sha256,
    writeTime: timestampOf(timeMs),
  };
}

export function failureView(
  { reason, message, breach, dependencyIds = [], cycle = [] }: Failure,
  step: string,
): pb.Failure {
  const budget = breach && breachView(breach);
  return {
    $typeName: "weir.v1.Failure",
    reason,
    message,
    step,
    budget,
    dependencyIds: [...dependencyIds],
    cycle: [...cycle],
  };
}

function waitView(run: Run, whole: boolean): pb.Wait | undefined {
  const view = (run.end ?? run.undo.ending) ? undefined : waitViewOf(run);
  if (!view) return undefined;
  const { wakeAtMs, timeoutAtMs = run.progress.entered?.timeoutAtMs, members, ...fields } = view;
  const times = {
    wakeTime: timestampIfSet(wakeAtMs),
    timeoutTime: timestampIfSet(timeoutAtMs),
  };
  const wait = create(pb.WaitSchema, { ...fields, ...times });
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
  const { work } = run.progress;
  const { task, tasks } = stepOf(run);
  const plan = tasks?.find((_plan, item) => !work?.results.has(item)) ?? task;
  if (!work || !plan || run.end) return undefined;
  const { wants, suspendedCount } = handlersOf(run);
  const want = firstOf(wants);
  const ledger = heldBackBy(run, plan) ?? (want?.limited && want.ledger);
  // The tasks of a parallel step all begin among the retries.
  const untried = tasks ? work.retries.valuesArray().filter(({ atMs }) => atMs === 0).length : 0;
  const isWaiting = work.fresh < work.total || work.retries.size > 0;
  const retryAtMs = (findRetry(work, false) ?? findRetry(work, true))?.atMs;
  return {
    $typeName: "weir.v1.TaskProgress",
    handler: plan.handler,
    queue: plan.queue,
    totalCount: work.total,
    queuedCount: work.total - work.fresh + untried,
    leasedCount: work.leases.size,
    retryingCount: work.retries.size - untried,
    succeededCount: work.succeeded,
    failedCount: work.failures.size,
    suspendedCount,
    retryTime: retryAtMs ? timestampOf(retryAtMs) : undefined,
    lastError: work.lastError,
    heldBackBy: ledger
      ? describeLedger(ledger)
      : (want ?? (isWaiting && awaitsRoom(run, plan)))
        ? "the run's budget"
        : "",
  };
}

function compensationView(run: Run): pb.Compensation | undefined {
  const { undo, plan } = run;
  if (undo.stoppedAt === undefined) return undefined;
  return create(pb.CompensationSchema, {
    undoneCount: undo.undone,
    remainingCount: undo.stack.size + (undo.current ? 1 : 0),
    failedSteps: undo.failed
      .valuesArray()
      .slice(-FAILED_STEPS_NAMED)
      .reverse()
      .map(({ stepIndex }) => plan.steps[stepIndex]?.name ?? ""),
    failedCount: undo.failed.size,
    awaitedCount: undoableInFlight(run),
    wakeTime: timestampIfSet(undo.ending && run.progress.wakeAtMs),
  });
}

function treeView({ costUnits, reservedCostUnits, runs }: TreeUsage): pb.TreeUsage {
  return create(pb.TreeUsageSchema, {
    costUnits: BigInt(costUnits),
    reservedCostUnits: BigInt(reservedCostUnits),
    runs,
  });
}

/** Unless `whole`, without the state, the artifacts and the lists of a wait. */
export function runView(run: Run, whole = true, tree?: TreeUsage): pb.Run {
  const { plan, origin, end } = run;
  const { artifacts } = run.output;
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
      limits: budgetView(run.budget),
      usage: {
        $typeName: "weir.v1.BudgetUsage",
        transitions: run.usage.transitions,
        costUnits: BigInt(run.usage.costUnits),
        startedWorkflows: run.usage.startedRuns,
        stateBytes: run.state.bytes,
        reservedCostUnits: BigInt(reservedCost(run)),
        tree: tree && treeView(tree),
        artifactBytes: BigInt(run.output.artifactBytes),
      },
    },
    wait: waitView(run, whole),
    failure: end?.failure && failureView(end.failure, step),
    startedByRunId: origin.parent?.id ?? "",
    labels: Object.fromEntries(origin.labels),
    sequence: BigInt(run.sequence),
    createTime: timestampOf(origin.createdUs / 1000),
    endTime: end && timestampOf(end.timeMs),
    pendingSignals: run.inbox.signals.map(({ name }) => name),
    tasks: tasksView(run),
    cancelReason: end?.cancelReason ?? "",
    rootRunId: rootIdOf(run),
    deadlineTime: timestampIfSet(run.deadlineMs),
    compensation: compensationView(run),
    artifacts:
      whole && artifacts.size > 0
        ? artifacts.valuesArray().map((each) => artifactView(each, each.timeMs))
        : [],
  };
}
