import inspect
import threading
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import Any, overload

from weir._errors import invalid
from weir._json import Data, parse_json
from weir._messages import duration
from weir.v1.worker_service_pb2 import LeasedTask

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


class Task:
    """One attempt, as its handler sees it."""

    def __init__(self, leased: LeasedTask) -> None:
        self._leased = leased
        self.id = leased.task_id
        """The same for every attempt: pass it to other services as their idempotency key."""
        self.run_id = leased.run_id
        self.step = leased.step
        self.attempt = leased.attempt
        self.item_index = leased.item_index
        self.traceparent = leased.traceparent
        self.stopped = threading.Event()
        """Set when the work is no longer wanted. An async handler is also cancelled."""
        self.reported_cost_units: int | None = None

    @property
    def item(self) -> Any:
        """The item of a for-each, or what the step of a compensation merged."""
        return parse_json(self._leased.item_json) if self._leased.item_json else None

    def report_cost(self, units: int) -> None:
        """Charges the real cost. Calls add up, and count even if the attempt fails."""
        self.reported_cost_units = _check_cost((self.reported_cost_units or 0) + _check_cost(units))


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
