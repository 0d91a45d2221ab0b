import inspect
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any, overload

from weir._errors import invalid
from weir._json import Data
from weir._messages import check_cost, duration
from weir._signature import Types, check_signature, read_types
from weir._task import AsyncTask, Task


class PermanentError(Exception):
    """Raise it in a handler to fail the task without another attempt. It says that this one had no effect."""


class ReleaseTask(Exception):
    """Raise it in a handler to hand the task back without using up an attempt."""

    def __init__(self, after: timedelta = timedelta()) -> None:
        super().__init__(after)
        self.after = duration(after)
        # The service would refuse the whole report, with the results of other tasks.
        if not timedelta() <= after <= timedelta(days=365):
            raise invalid(f"a task can be released for 0 to 365 days, not {after}")


# The state is Any, so that a handler can declare it as a model.
_Output = Data | Awaitable[Data | None] | None
Function = Callable[[Any, Task[Any]], _Output] | Callable[[Any, AsyncTask[Any]], _Output]


class Handler:
    def __init__(self, function: Function, name: str | None = None, cost_units: int = 0) -> None:
        if not callable(function):
            raise invalid(f"a handler is made of a function, not of {function!r}: give a name as name=...")
        self.function: Callable[[Any, Any], _Output] = function
        self.name: str = name or getattr(function, "__name__", "")
        if not self.name:
            raise invalid(f"{function!r} has no name of its own: give the handler one, as name=...")
        self.cost_units = check_cost(cost_units)
        self.is_async = inspect.iscoroutinefunction(function)
        check_signature(function, self.name)
        self._types: Types | None = None
        # An annotation may name a class further down in its module. A worker asks again as it starts.
        with suppress(NameError):
            self._types = read_types(function, self.name)

    def types(self) -> Types:
        try:
            self._types = self._types or read_types(self.function, self.name)
        except NameError as error:
            message = f"an annotation of handler {self.name!r} must be defined in its module at run time"
            raise invalid(f"{message}: {error}") from None
        return self._types


@overload
def handler(function: Function, /) -> Handler: ...
@overload
def handler(*, name: str | None = None, cost_units: int = 0) -> Callable[[Function], Handler]: ...
def handler(
    function: Function | None = None, /, *, name: str | None = None, cost_units: int = 0
) -> Handler | Callable[[Function], Handler]:
    """Makes a handler of a function of the state and the task. Their annotations are honoured."""
    if function is None:
        return lambda function: Handler(function, name, cost_units)
    return Handler(function, name, cost_units)
