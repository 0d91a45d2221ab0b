"""Define workflows, dispatch and follow their runs, and serve their tasks."""

from weir._client import AsyncWeir
from weir._dispatcher import DispatchOptions, FirstSignal
from weir._errors import BudgetExceededError, RunCancelledError, RunFailedError, WeirError
from weir._handler import Handler, PermanentError, ReleaseTask, handler
from weir._json import State, dump_json, parse_json
from weir._plain import DispatchedRun, RunHandle, Weir, Worker
from weir._run import AsyncDispatchedRun, AsyncRunHandle, RunUpdate
from weir._steps import Retry, StepOptions, TaskSpec
from weir._task import Task, Undo
from weir._transport.options import ClientOptions, Tls
from weir._worker.handle import AsyncWorker
from weir._workflow import Workflow
from weir.v1.event_pb2 import RunEvent
from weir.v1.run_pb2 import FailureReason, Run, RunStatus
from weir.v1.workflow_pb2 import Budget, ChildKey, WorkflowRef

__all__ = [
    "AsyncDispatchedRun",
    "AsyncRunHandle",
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
    "StepOptions",
    "Task",
    "TaskSpec",
    "Tls",
    "Undo",
    "Weir",
    "WeirError",
    "Worker",
    "Workflow",
    "WorkflowRef",
    "dump_json",
    "handler",
    "parse_json",
]
