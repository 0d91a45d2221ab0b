"""The steps that a handler has begun, and has yet to get the outcomes of. It does no I/O."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal


@dataclass(slots=True, eq=False)
class OpenStep:
    """The handler makes it and sets `cancel`. Only the worker's loop changes the rest."""

    key: str
    outer: OpenStep | None
    phase: Literal["asking", "running", "storing", "waiting"] = "asking"
    """Asking for leave to begin, in its function, storing its end, or waiting for the service to end it."""
    inner: int = 0
    """How many steps inside it are open. While any is, those say whether the handler is busy."""
    is_left: bool = False
    """The handler has its outcome, or was cancelled and no longer wants it."""
    cancel: Callable[[], None] | None = None
    """Set while an async function runs for it."""


class OpenSteps:
    def __init__(self) -> None:
        self._all: dict[OpenStep, None] = {}

    def add(self, step: OpenStep) -> None:
        self._all[step] = None
        if step.outer:
            step.outer.inner += 1

    def remove(self, step: OpenStep) -> None:
        del self._all[step]
        if step.outer:
            step.outer.inner -= 1

    def cancel_outermost(self) -> None:
        """Those inside them are cancelled in turn."""
        for step in self._all:
            if step.outer not in self._all and (cancel := step.cancel):
                cancel()

    @property
    def is_quiet(self) -> bool:
        """Whether no step's function is running, so that all that was paid for is stored."""
        return not any(
            step.phase == "storing"
            or (not step.inner and (step.phase == "running" or (step.phase == "asking" and step.outer)))
            for step in self._all
        )

    def keys_if_all_wait(self) -> list[str]:
        leaves = [step for step in self._all if not step.inner or step.phase == "storing"]
        return [step.key for step in leaves] if all(step.phase == "waiting" for step in leaves) else []
