import inspect
import threading
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal, overload

from weir._errors import invalid
from weir._json import Data, parse_json
from weir._messages import duration
from weir.v1 import worker_service_pb2 as pb
from weir.v1.run_pb2 import Failure

MAX_COST_UNITS = 10**12


class PermanentError(Exception):
    """Raise it in a handler to fail the task without another attempt."""


class ReleaseTask(Exception):
    """Raise it in a handler to hand the task back without using up an attempt."""

    def __init__(self, after: timedelta = timedelta()) -> None:
        super().__init__(after)
        self.after = duration(after)
        # The service would refuse the whole report, with the results of other tasks.
        if not timedelta() <= after <= timedelta(days=365):
            raise invalid(f"a task can be released for 0 to 365 days, not {after}")


def _check_cost(units: int) -> int:
    if not isinstance(units, int) or not 0 <= units <= MAX_COST_UNITS:
        raise invalid(f"a cost must be an integer from 0 to {MAX_COST_UNITS}, not {units!r}")
    return units


@dataclass(frozen=True)
class Undo:
    """What a compensation undoes, and why."""

    cause: Literal["cancelled", "failed"]
    reason: str
    """As given to `cancel`."""
    failure: Failure | None
    outcome_known: bool
    """True if the work succeeded, and the task's item has its result. If not, look it up by `task_id`."""
    task_id: str | None
    """The `id` of the task to undo. None if there are several, or if the step has no tasks."""
    task_ids: list[str]
    """The `id` of every task to undo."""
    item_indexes: list[int]
    """The `item_index` of each, for a for-each or a parallel step."""


def _undo_of(undo: pb.Undo) -> Undo:
    failed = undo.HasField("failure")
    item_task_ids = [f"{undo.task_id_prefix}{index}" for index in undo.item_indexes]
    return Undo(
        cause="failed" if failed else "cancelled",
        reason=undo.cancel_reason,
        failure=undo.failure if failed else None,
        outcome_known=undo.outcome_known,
        task_id=undo.task_id or None,
        task_ids=item_task_ids or ([undo.task_id] if undo.task_id else []),
        item_indexes=list(undo.item_indexes),
    )


class Task:
    """One attempt, as its handler sees it."""

    def __init__(self, leased: pb.LeasedTask, on_cost: Callable[[], None] = lambda: None) -> None:
        self._leased = leased
        self._on_cost = on_cost
        self._adding_cost = threading.Lock()
        self.id = leased.task_id
        """The same for every attempt: pass it to other services as their idempotency key."""
        self.run_id = leased.run_id
        self.step = leased.step
        self.attempt = leased.attempt
        self.item_index = leased.item_index
        self.traceparent = leased.traceparent
        self.undo = _undo_of(leased.undo) if leased.HasField("undo") else None
        """Set in a compensation."""
        self.stopped = threading.Event()
        """Set when the work is no longer wanted. An async handler is also cancelled.

        Raise if you stop early: to return says that the work was done.
        """
        self.reported_cost_units: int | None = None

    @property
    def item(self) -> Any:
        """The item of a for-each, or in a compensation what the work gave to merge, if that is known."""
        return parse_json(self._leased.item_json) if self._leased.item_json else None

    def report_cost(self, units: int) -> None:
        """Charges the real cost at once. Calls add up, and count however the attempt ends."""
        with self._adding_cost:
            self.reported_cost_units = _check_cost((self.reported_cost_units or 0) + _check_cost(units))
        self._on_cost()


# The state is Any, so that a handler can declare it as a TypedDict.
Function = Callable[[Any, Task], Data | Awaitable[Data | None] | None]


class Handler:
    def __init__(self, function: Function, name: str | None = None, cost_units: int = 0) -> None:
        self.function = function
        self.name = name or function.__name__
        self.cost_units = _check_cost(cost_units)
        self.is_async = inspect.iscoroutinefunction(function)


@overload
def handler(function: Function, /) -> Handler: ...
@overload
def handler(*, name: str | None = None, cost_units: int = 0) -> Callable[[Function], Handler]: ...
def handler(
    function: Function | None = None, /, *, name: str | None = None, cost_units: int = 0
) -> Handler | Callable[[Function], Handler]:
    """Makes a handler of a function of the state and the task. A plain function runs in a thread."""
    if function is None:
        return lambda function: Handler(function, name, cost_units)
    return Handler(function, name, cost_units)
