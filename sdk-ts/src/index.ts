import { takeRequireBack } from "./lend-require.js";

export { LosslessNumber } from "lossless-json";
export type { ArtifactInfo, ArtifactOptions, Artifacts, WriteArtifactOptions } from "./artifacts.js";
export type { Budget } from "./budget.js";
export type {
  Definition,
  ModeOptions,
  RetryPolicy,
  StepOptions,
  TimeoutOptions,
  WaitOptions,
  WorkflowRef,
} from "./builder/draft.js";
export type { BranchCase, BranchOptions, RepeatOptions } from "./builder/steps/flow.js";
export type { ForEachOptions, ForEachResult } from "./builder/steps/for-each.js";
export type { DecisionOptions, GateOptions, Verdict } from "./builder/steps/gate.js";
export type { NestedOptions } from "./builder/steps/run-workflow.js";
export type { StartOptions } from "./builder/steps/start-workflows.js";
export type { TaskOptions, TaskSettings, TaskUse } from "./builder/steps/task.js";
export type { SignalWaitOptions } from "./builder/steps/wait-for-signals.js";
export type {
  RunSource,
  RunsSource,
  RunsWaitOptions,
  RunWaitOptions,
} from "./builder/steps/wait-for-workflows.js";
export { type Workflow, workflow } from "./builder/workflow.js";
export type { DispatchOptions, FirstSignal } from "./client/dispatcher.js";
export type { StreamItem } from "./client/read-stream.js";
export { RunCancelledError, RunFailedError } from "./client/result.js";
export type { RpcOptions } from "./client/rpc.js";
export type {
  AnswerOptions,
  CallOptions,
  CancelOptions,
  Delivery,
  DispatchedRun,
  HistoryOptions,
  RetryOptions,
  RunHandle,
  RunRight,
  RunTokenOptions,
  RunUpdate,
  SignalOptions,
  StreamOptions,
  WatchOptions,
} from "./client/run-handle.js";
export type {
  BudgetUsage,
  Compensation,
  Failure,
  RunInfo,
  RunStatus,
  TaskProgress,
  TreeUsage,
  Wait,
} from "./client/run-info.js";
export {
  type ListOptions,
  type RegisterOptions,
  type RunsUpdate,
  type WatchRunsOptions,
  Weir,
} from "./client/weir.js";
export {
  type BudgetBreach,
  BudgetExceededError,
  type ErrorCode,
  PermanentError,
  WeirError,
} from "./errors.js";
export { type Handler, handler, ReleaseTask, type Task, type UndoTask } from "./handler.js";
export {
  type AskOptions,
  type HandlerStepOptions,
  type HandlerWaitOptions,
  type NamedWaitOptions,
  type RunsOptions,
  type StepContext,
  StepFailedError,
} from "./handler-steps.js";
export { parseJson, stringifyJson } from "./json.js";
export type { RunEvent } from "./proto.js";
export type { ConnectionOptions } from "./transport/options.js";
export type { Undo } from "./undo.js";
export type { WorkerOptions } from "./worker/options.js";
export type { StopOptions, Worker } from "./worker/worker.js";

takeRequireBack();
