"""What a handler and its steps are given, besides the task."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic

from typing_extensions import TypeVar

from weir._json import State

Given = TypeVar("Given", default=State)


@dataclass(frozen=True, slots=True)
class Stream:
    """What the run's readers get from `run.stream()`."""

    write: Callable[[object], None]
    """Takes any JSON value, and does not wait. It is retracted if the step that wrote it does not finish."""


@dataclass(frozen=True, slots=True)
class Step:
    """What a step's function gets."""

    id: str
    """The same for every try of this step, and for no other: pass it on as an idempotency key."""
    attempt: int
    """Starts at 1, and counts the tries under the step's own `retry`."""
    stream: Stream
    """As the task's, but it counts for this step even on a thread that has not inherited its context."""
    report_cost: Callable[[int], None]
    """The same. Calls add up, and replace the step's reservation."""


@dataclass(frozen=True, slots=True)
class TaskBudget:
    cost_units_left: float
    """What is neither spent nor reserved, as of the last step: a whole number, or `math.inf`."""


@dataclass(frozen=True)
class Verdict(Generic[Given]):
    """The answer to a decision or an approval."""

    approved: bool
    data: Given
