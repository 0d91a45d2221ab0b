"""Define workflows, dispatch and follow their runs, and serve their tasks."""

from weir._artifacts import Artifacts, AsyncArtifacts
from weir._client import AsyncWeir
from weir._dispatcher import DispatchOptions, FirstSignal
from weir._errors import BudgetExceededError, RunCancelledError, RunFailedError, StepFailedError, WeirError
from weir._handler import Handler, PermanentError, ReleaseTask, handler
from weir._json import State, dump_json, parse_json
from weir._plain import DispatchedRun, RunHandle, Weir, Worker
from weir._run import AsyncDispatchedRun, AsyncRunHandle, RunUpdate, StreamItem
from weir._step import Step, Stream, TaskBudget, Verdict
from weir._steps import Retry, StepOptions, TaskSpec
from weir._task import AsyncTask, Task
from weir._transport.options import ClientOptions, Tls
from weir._undo import Undo
from weir._worker.handle import AsyncWorker
from weir._workflow import Workflow
from weir.v1.event_pb2 import RunEvent
from weir.v1.run_pb2 import Artifact, FailureReason, Run, RunStatus
from weir.v1.workflow_pb2 import Budget, ChildKey, WorkflowRef

__all__ = [
    "Artifact",
    "Artifacts",
    "AsyncArtifacts",
    "AsyncDispatchedRun",
    "AsyncRunHandle",
    "AsyncTask",
    "AsyncWeir",
    "AsyncWorker",
    "Budget",
    "BudgetExceededError",
    "ChildKey",
    "ClientOptions",
    "DispatchOptions",
    "DispatchedRun",
    "FailureReason",
    "FirstSignal",
    "Handler",
    "PermanentError",
    "ReleaseTask",
    "Retry",
    "Run",
    "RunCancelledError",
    "RunEvent",
    "RunFailedError",
    "RunHandle",
    "RunStatus",
    "RunUpdate",
    "State",
    "Step",
    "StepFailedError",
    "StepOptions",
    "Stream",
    "StreamItem",
    "Task",
    "TaskBudget",
    "TaskSpec",
    "Tls",
    "Undo",
    "Verdict",
    "Weir",
    "WeirError",
    "Worker",
    "Workflow",
    "WorkflowRef",
    "dump_json",
    "handler",
    "parse_json",
]
