import asyncio
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, cast

from weir._durable.keys import Keys
from weir._worker.open_steps import OpenStep


class Scope:
    """A step whose function is running."""

    def __init__(self, owner: object, step: OpenStep, own_key: str, reserved: int, holds: bool) -> None:
        self.owner = owner
        self.step = step
        # Every try has the same, so a later one finds the inner steps that an earlier one has stored.
        self.keys = Keys(own_key)
        self.reserved = reserved
        self.holds = holds
        """It or a step around it holds a reservation or a place in a group."""
        self.reported: int | None = None
        self.withheld = 0
        """What it has reported beyond its reservation, and the worker has not been told of."""
        self.has_ended = False

    @property
    def cost_units(self) -> int:
        return self.reserved if self.reported is None else self.reported

    def report(self, units: int) -> int:
        """Returns how much of it is news: a reservation is charged in any case if the attempt is lost."""
        before = max(self.reported or 0, self.reserved)
        self.reported = (self.reported or 0) + units
        return max(self.reported, self.reserved) - before

    async def cancellable(self, work: Awaitable[object]) -> object:
        """Awaits the step's function so that the worker can cancel it."""
        task = cast(asyncio.Task[Any], asyncio.current_task())

        def cancel() -> None:
            # The loop may have closed, or the task gone on to other work, by the time that this arrives.
            with suppress(RuntimeError):
                task.get_loop().call_soon_threadsafe(lambda: self.has_ended or task.cancel())

        self.step.cancel = cancel
        try:
            return await work
        finally:
            self.step.cancel = None

    @contextmanager
    def entered(self) -> Iterator[None]:
        outer = _current.get()
        _current.set(self)
        try:
            yield
        finally:
            # `reset` would raise in a coroutine that is closed from another context.
            if _current.get() is self:
                _current.set(outer)


_current: ContextVar[Scope | None] = ContextVar("weir_step", default=None)


def current_scope(owner: object) -> Scope | None:
    scope = _current.get()
    return scope if scope and scope.owner is owner else None
