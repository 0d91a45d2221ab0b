import { create, type Message } from "@bufbuild/protobuf";
import { timestampDate } from "@bufbuild/protobuf/wkt";
import { type ArtifactInfo, toArtifactInfo } from "../artifacts.js";
import { type Budget, decodeBreach, decodeBudget } from "../budget.js";
import { ifSet } from "../checks.js";
import { type BudgetBreach, invalid } from "../errors.js";
import { parseJson } from "../json.js";
import * as pb from "../proto.js";

type NameOf<Enum> = Lowercase<Exclude<keyof Enum & string, "UNSPECIFIED">>;

/** A message's fields, some of them in a friendlier form. */
type Plain<Source, Changed> = Omit<Source, keyof Message | keyof Changed> & Changed;

export type RunStatus = NameOf<typeof pb.RunStatus>;

export type Failure = Plain<pb.Failure, { reason: NameOf<typeof pb.FailureReason>; budget?: BudgetBreach }>;

export type Wait = Plain<
  pb.Wait,
  {
    type: NameOf<typeof pb.WaitType>;
    mode: NameOf<typeof pb.WaitMode>;
    wakeTime?: Date;
    timeoutTime?: Date;
    gateKind?: NameOf<typeof pb.GateKind>;
  }
>;

export type TaskProgress = Plain<pb.TaskProgress, { retryTime?: Date }>;

interface Costs {
  costUnits: number;
  reservedCostUnits: number;
}

export type TreeUsage = Plain<pb.TreeUsage, Costs>;

export type BudgetUsage = Plain<pb.BudgetUsage, Costs & { tree?: TreeUsage; artifactBytes: number }>;

export type Compensation = Plain<pb.Compensation, object>;

/** A run at one moment: the contract's `Run`, with names for enums, numbers, dates and parsed state. */
export type RunInfo<State = Record<string, unknown>> = Plain<
  Omit<pb.Run, "stateJson">,
  {
    status: RunStatus;
    /** Partial, since the run may not have passed every step. Lists leave it out, as do watches until the end. */
    state?: Partial<State>;
    budget: { limits: Budget; usage: BudgetUsage };
    wait?: Wait;
    failure?: Failure;
    tasks?: TaskProgress;
    sequence: number;
    createTime?: Date;
    endTime?: Date;
    deadlineTime?: Date;
    compensation?: Compensation;
    artifacts: ArtifactInfo[];
  }
>;

function fieldsOf<Source extends Message>(message: Source): Omit<Source, keyof Message> {
  const fields: Partial<Message> = {};
  for (const [key, value] of Object.entries(message)) {
    if (!key.startsWith("$")) Object.assign(fields, { [key]: value as unknown });
  }
  return fields as Omit<Source, keyof Message>;
}

/** A value that a newer service added keeps its number, as text. */
function nameOf<Enum extends Record<number, string>>(names: Enum, value: number): NameOf<Enum> {
  return (names[value] ?? String(value)).toLowerCase() as NameOf<Enum>;
}

function costsOf(usage: pb.BudgetUsage | pb.TreeUsage): Costs {
  return { costUnits: Number(usage.costUnits), reservedCostUnits: Number(usage.reservedCostUnits) };
}

export function encodeStatus(status: RunStatus): pb.RunStatus {
  const value = pb.RunStatusSchema.values.find(({ localName }) => localName.toLowerCase() === status);
  if (!value) throw invalid(`"${status}" is not a status of a run`);
  return value.number;
}

export function hasEnded({ status }: pb.Run): boolean {
  return (
    status === pb.RunStatus.COMPLETED || status === pb.RunStatus.FAILED || status === pb.RunStatus.CANCELLED
  );
}

export function toFailure(failure: pb.Failure): Failure {
  return {
    ...fieldsOf(failure),
    reason: nameOf(pb.FailureReason, failure.reason),
    budget: ifSet(failure.budget, decodeBreach),
  };
}

export function toRunInfo<State>(run: pb.Run): RunInfo<State> {
  const { stateJson, ...fields } = fieldsOf(run);
  const usage = run.budget?.usage ?? create(pb.BudgetUsageSchema);
  return {
    ...fields,
    status: nameOf(pb.RunStatus, run.status),
    state: stateJson ? (parseJson(stateJson) as Partial<State>) : undefined,
    budget: {
      limits: decodeBudget(run.budget?.limits),
      usage: {
        ...fieldsOf(usage),
        ...costsOf(usage),
        artifactBytes: Number(usage.artifactBytes),
        tree: ifSet(usage.tree, (tree) => ({ ...fieldsOf(tree), ...costsOf(tree) })),
      },
    },
    wait: ifSet(run.wait, (wait) => ({
      ...fieldsOf(wait),
      type: nameOf(pb.WaitType, wait.type),
      mode: nameOf(pb.WaitMode, wait.mode || pb.WaitMode.ALL),
      wakeTime: ifSet(wait.wakeTime, timestampDate),
      timeoutTime: ifSet(wait.timeoutTime, timestampDate),
      gateKind: wait.gateKind ? nameOf(pb.GateKind, wait.gateKind) : undefined,
    })),
    failure: ifSet(run.failure, toFailure),
    tasks: ifSet(run.tasks, (tasks) => ({
      ...fieldsOf(tasks),
      retryTime: ifSet(tasks.retryTime, timestampDate),
    })),
    sequence: Number(run.sequence),
    createTime: ifSet(run.createTime, timestampDate),
    endTime: ifSet(run.endTime, timestampDate),
    deadlineTime: ifSet(run.deadlineTime, timestampDate),
    compensation: ifSet(run.compensation, fieldsOf),
    artifacts: run.artifacts.map(toArtifactInfo),
  };
}
