"""One attempt, as its handler sees it. `Task` blocks where `AsyncTask` is awaited."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextvars import ContextVar
from datetime import timedelta
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, TypedDict, Unpack, cast, overload

from typing_extensions import TypeVar

from weir._artifacts import Artifacts, AsyncArtifacts
from weir._callers import AWAITING, BLOCKING, Caller, complete
from weir._errors import invalid
from weir._json import Data, State
from weir._messages import check_cost
from weir._step import Step, Stream, TaskBudget, Verdict
from weir._undo import undo_of
from weir.v1.worker_service_pb2 import LeasedTask

if TYPE_CHECKING:
    from weir._durable.steps import Steps
    from weir._steps import Mode, Retry
    from weir._workflow import Target

Item = TypeVar("Item", default=Any)
Result = TypeVar("Result", default=State)
T = TypeVar("T")
Later = Coroutine[Any, Any, T]

CURRENT_STEPS: ContextVar[Steps | None] = ContextVar("weir_steps", default=None)
"""Lets an adapter find the attempt that an agent runs in."""


class HandlerStepOptions(TypedDict, total=False):
    cost_units: int
    """Reserved before the function is called, and charged unless the step reports a cost."""
    limit_group: str
    limit_group_value: str
    retry: Retry | None
    """Without it, the step is tried once."""
    result_type: Any
    """What the result is converted to, by default the function's return annotation."""


class RunsOptions(TypedDict, total=False):
    by_key: bool
    mode: Mode | None
    quorum: int
    name: str | None
    timeout: timedelta | None


class BaseTask(Generic[Item]):
    item: Item
    """The item of a for-each, or in a compensation what the work gave to merge, if that is known."""
    _caller: ClassVar[Caller]

    def __init__(self, leased: LeasedTask, steps: Steps | None = None) -> None:
        """A task without `steps` has no worker. It serves to test a handler that uses none."""
        self._own_steps = steps
        self._cost_units: int | None = None
        self.id = leased.task_id
        """The same for every attempt: pass it to other services as their idempotency key."""
        self.run_id = leased.run_id
        self.step_name = leased.step
        self.attempt = leased.attempt
        self.item_index = leased.item_index
        self.traceparent = leased.traceparent
        self.undo = undo_of(leased.undo) if leased.HasField("undo") else None
        """Set in a compensation."""
        self.stopped = steps.link.attempt.stopped if steps else threading.Event()
        """Set when the work is no longer wanted. An async handler is also cancelled.

        Raise if you stop early: to return says that the work was done.
        """

    def report_cost(self, units: int) -> None:
        """Charges the real cost at once. Calls add up, and count however the attempt ends."""
        if self._own_steps:
            self._own_steps.link.report_cost(units)
        else:
            self._cost_units = (self._cost_units or 0) + check_cost(units)

    @property
    def reported_cost_units(self) -> int | None:
        return self._own_steps.link.cost_units if self._own_steps else self._cost_units

    @property
    def stream(self) -> Stream:
        return Stream(self._steps.link.write)

    @property
    def budget(self) -> TaskBudget:
        return TaskBudget(self._steps.link.cost_units_left)

    @property
    def _steps(self) -> Steps:
        if self._own_steps is None:
            raise invalid("only a task that a worker has leased has steps, waits, a stream and artifacts")
        return self._own_steps

    def _artifacts(self) -> AsyncArtifacts:
        link = self._steps.link

        def loop() -> asyncio.AbstractEventLoop:
            link.check_not_cut_off()
            return link.host.inbox.loop

        return AsyncArtifacts(link.host.connection, {"token": link.attempt.token}, self._caller, loop)


class AsyncTask(BaseTask[Item]):
    """What an async handler gets. Annotate it as `AsyncTask[Item]` to have its item converted."""

    _caller = AWAITING

    @overload
    def step(
        self, name: str, function: Callable[[Step], Awaitable[T]], **options: Unpack[HandlerStepOptions]
    ) -> Later[T]: ...
    @overload
    def step(
        self, name: str, function: Callable[[Step], T], **options: Unpack[HandlerStepOptions]
    ) -> Later[T]: ...
    def step(
        self, name: str, function: Callable[[Step], object], **options: Unpack[HandlerStepOptions]
    ) -> Later[Any]:
        """Calls the function and stores its result. A later attempt gets that result without a call.

        Raises `BudgetExceededError` if the step does not fit, and `StepFailedError` if the function raises.
        """
        return self._steps.step(AWAITING, name, function, **options)

    def sleep(self, time: timedelta, *, name: str | None = None) -> Later[None]:
        return self._steps.waits.sleep(AWAITING, time, name)

    def wait_for_signal(
        self, name: str, *, timeout: timedelta | None = None, result_type: type[Result] | None = None
    ) -> Later[Result]:
        """Gives the signal's data."""
        return self._steps.waits.signal(AWAITING, name, timeout, result_type)

    @overload
    def ask(
        self,
        name: str,
        *,
        kind: Literal["input"],
        prompt: str = "",
        timeout: timedelta | None = None,
        result_type: type[Result] | None = None,
    ) -> Later[Result]: ...
    @overload
    def ask(
        self,
        name: str,
        *,
        kind: Literal["decision", "approval"] = "decision",
        prompt: str = "",
        timeout: timedelta | None = None,
        result_type: type[Result] | None = None,
    ) -> Later[Verdict[Result]]: ...
    def ask(self, name: str, **options: Any) -> Later[Any]:
        """Waits at a gate. An answer counts only for this very prompt."""
        return self._steps.waits.ask(AWAITING, name, **options)

    def run_workflow(
        self,
        workflow: Target,
        input: Data | None = None,
        *,
        name: str | None = None,
        timeout: timedelta | None = None,
        result_type: type[Result] | None = None,
    ) -> Later[Result]:
        """Runs a workflow as a child, and gives its last state."""
        return self._steps.waits.child(AWAITING, workflow, input, name, timeout, result_type)

    def wait_for_workflows(
        self,
        run_ids: Sequence[str],
        *,
        result_type: type[Result] | None = None,
        **options: Unpack[RunsOptions],
    ) -> Later[dict[str, Result]]:
        """Gives the last states of the runs that had completed, by their ids."""
        return self._steps.waits.runs(AWAITING, run_ids, result_type, **options)

    @property
    def artifacts(self) -> AsyncArtifacts:
        """The run's own, and for reading those of its ancestors too."""
        return self._artifacts()


class Task(BaseTask[Item]):
    """What a plain handler gets. Its methods are those of `AsyncTask`, but they block."""

    _caller = BLOCKING

    def step(self, name: str, function: Callable[[Step], T], **options: Unpack[HandlerStepOptions]) -> T:
        """Calls the function and stores its result. A later attempt gets that result without a call."""
        return cast(T, complete(self._blocking_steps().step(BLOCKING, name, function, **options)))

    def sleep(self, time: timedelta, *, name: str | None = None) -> None:
        complete(self._blocking_steps().waits.sleep(BLOCKING, time, name))

    def wait_for_signal(
        self, name: str, *, timeout: timedelta | None = None, result_type: type[Result] | None = None
    ) -> Result:
        """Gives the signal's data."""
        return cast(
            Result, complete(self._blocking_steps().waits.signal(BLOCKING, name, timeout, result_type))
        )

    @overload
    def ask(
        self,
        name: str,
        *,
        kind: Literal["input"],
        prompt: str = "",
        timeout: timedelta | None = None,
        result_type: type[Result] | None = None,
    ) -> Result: ...
    @overload
    def ask(
        self,
        name: str,
        *,
        kind: Literal["decision", "approval"] = "decision",
        prompt: str = "",
        timeout: timedelta | None = None,
        result_type: type[Result] | None = None,
    ) -> Verdict[Result]: ...
    def ask(self, name: str, **options: Any) -> Any:
        """Waits at a gate. An answer counts only for this very prompt."""
        return complete(self._blocking_steps().waits.ask(BLOCKING, name, **options))

    def run_workflow(
        self,
        workflow: Target,
        input: Data | None = None,
        *,
        name: str | None = None,
        timeout: timedelta | None = None,
        result_type: type[Result] | None = None,
    ) -> Result:
        """Runs a workflow as a child, and gives its last state."""
        return cast(
            Result,
            complete(
                self._blocking_steps().waits.child(BLOCKING, workflow, input, name, timeout, result_type)
            ),
        )

    def wait_for_workflows(
        self,
        run_ids: Sequence[str],
        *,
        result_type: type[Result] | None = None,
        **options: Unpack[RunsOptions],
    ) -> dict[str, Result]:
        """Gives the last states of the runs that had completed, by their ids."""
        return cast(
            dict[str, Result],
            complete(self._blocking_steps().waits.runs(BLOCKING, run_ids, result_type, **options)),
        )

    @property
    def artifacts(self) -> Artifacts:
        """The run's own, and for reading those of its ancestors too."""
        self._blocking_steps()
        return Artifacts(self._artifacts())

    def _blocking_steps(self) -> Steps:
        if self._steps.link.attempt.handler.is_async:
            raise invalid("this call would block the event loop: annotate the task as AsyncTask and await it")
        return self._steps
