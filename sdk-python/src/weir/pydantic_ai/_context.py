"""One capability serves every run of its agent, so what belongs to a run is found by its context."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from weir._durable.steps import Steps
from weir._errors import invalid
from weir._step import Step
from weir._task import CURRENT_STEPS

T = TypeVar("T")

CURRENT_STEP: ContextVar[Step | None] = ContextVar("weir_agent_step", default=None)
RUN_SUFFIX: ContextVar[str] = ContextVar("weir_agent_run", default="")
"""Keeps the steps of an agent's run apart from those of others that the handler makes beside it."""


def current_step() -> Step:
    """The step of the tool that calls it. Pass its `id` to other services as their idempotency key."""
    if step := CURRENT_STEP.get():
        return step
    raise invalid("only a tool of a durable agent, run by a handler, has a current step")


def current_steps() -> Steps:
    if steps := CURRENT_STEPS.get():
        return steps
    raise invalid("a durable agent's run must stay in the context of the handler that began it")


@contextmanager
def setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
