import { create, equals, fromJson } from "@bufbuild/protobuf";
import { type Duration, DurationSchema } from "@bufbuild/protobuf/wkt";
import { explainLoad } from "@weir/sdk/explain";
import * as pb from "@weir/sdk/proto";
import { UsageError } from "../exit.js";
import { at, fromPairs, readDuration } from "../files/values.js";
import { durationText, fieldsOf, timeText } from "../terminal/format.js";
import type { Session } from "./session.js";

const admin = pb.AdminService.method;
const monitor = pb.MonitorService.method;

function scopeOf({ flags: { queue, group, value } }: Session): pb.LimitScope {
  if (!queue === !group) throw new UsageError("give either --queue or --group");
  const scope = { case: queue ? ("queue" as const) : ("group" as const), value: queue || group || "" };
  return create(pb.LimitScopeSchema, { scope, value });
}

function scopeText(scope: pb.LimitScope | undefined): string {
  return [scope?.scope.case, scope?.scope.value, scope?.value].filter(Boolean).join(" ");
}

export async function setLimit(session: Session): Promise<void> {
  const limit = { ...fromPairs(pb.LimitSchema, session.args), scope: scopeOf(session) };
  await session.weir.call(admin.setLimit, { limit });
  session.show(`Set the limit of ${scopeText(limit.scope)}.`, fieldsOf(pb.LimitSchema, limit));
}

export async function deleteLimit(session: Session): Promise<void> {
  const scope = scopeOf(session);
  // DeleteLimit is safe to repeat, so its answer does not say whether there was a limit.
  const { limits } = await session.weir.call(admin.listLimits, {});
  // Called either way, so that a malformed scope is refused as such.
  await session.weir.call(admin.deleteLimit, { scope });
  if (!limits.some(({ limit }) => limit?.scope && equals(pb.LimitScopeSchema, limit.scope, scope))) {
    throw new Error(`there is no limit on ${scopeText(scope)}; "weir limit list" shows the limits`);
  }
  session.show(`Deleted the limit of ${scopeText(scope)}.`, { deleted: true });
}

export async function listLimits(session: Session): Promise<void> {
  const { limits } = await session.weir.call(admin.listLimits, {});
  session.showTable(pb.LimitStatusSchema, limits, {
    SCOPE: ({ limit }) => scopeText(limit?.scope),
    TASKS: ({ heldTasks }) => heldTasks,
    MAX_TASKS: ({ limit }) => limit?.maxTasks,
    COST: ({ heldCostUnits }) => heldCostUnits,
    MAX_COST: ({ limit }) => limit?.maxCostUnits,
    MAX_PER_SECOND: ({ limit }) => limit?.maxTasksPerSecond,
    WAITING_RUNS: ({ waitingRuns }) => waitingRuns,
  });
}

export async function retention(session: Session): Promise<void> {
  const [given] = session.args;
  let keepFor: Duration | undefined;
  if (given === undefined) {
    ({ keepFor } = await session.weir.call(admin.getRetention, {}));
  } else {
    if (given !== "forever")
      keepFor = fromJson(
        DurationSchema,
        at("keep-for", () => readDuration(given)),
      );
    await session.weir.call(admin.setRetention, { keepFor });
  }
  session.show(
    `Ended runs are kept for ${durationText(keepFor) || "ever"}.`,
    fieldsOf(pb.GetRetentionResponseSchema, create(pb.GetRetentionResponseSchema, { keepFor })),
  );
}

export async function deleteRun(session: Session): Promise<void> {
  await session.weir.call(admin.deleteRun, { run: session.run });
  session.show("Deleted the run and its history.", { deleted: true });
}

export async function workflows(session: Session): Promise<void> {
  const all: pb.RegisteredWorkflow[] = [];
  let pageToken = "";
  do {
    const page = await session.weir.call(monitor.listWorkflows, { pageToken });
    all.push(...page.workflows);
    pageToken = page.nextPageToken;
  } while (pageToken);
  session.showTable(pb.RegisteredWorkflowSchema, all, {
    WORKFLOW: ({ name }) => name,
    VERSION: ({ version }) => version,
    DEFAULT: ({ isDefault }) => (isDefault ? "yes" : "no"),
    HASH: ({ definitionHash }) => definitionHash,
  });
}

export async function queues(session: Session): Promise<void> {
  session.showTable(pb.QueueStatusSchema, (await session.weir.call(monitor.listQueues, {})).queues, {
    QUEUE: ({ queue }) => queue,
    HANDLER: ({ handler }) => handler,
    WAITING_RUNS: ({ waitingRuns }) => waitingRuns,
    OLDEST: ({ oldestAge }) => durationText(oldestAge),
    WORKERS: ({ workerCount }) => workerCount,
  });
}

export async function workers(session: Session): Promise<void> {
  session.showTable(pb.WorkerStatusSchema, (await session.weir.call(monitor.listWorkers, {})).workers, {
    WORKER: ({ workerId }) => workerId,
    QUEUE: ({ queue }) => queue,
    BUSY: ({ load }) => load && `${load.busySlots} of ${load.slots}`,
    TROUBLE: ({ load }) => load && explainLoad(load),
    LAST_SEEN: ({ lastSeenTime }) => timeText(lastSeenTime),
    HANDLERS: ({ handlers }) => handlers.join(", "),
  });
}
