"""What a forked process inherits is of no use to it: threads do not follow, and sockets are the parent's."""

import os
from typing import Protocol
from weakref import WeakSet


class Inherited(Protocol):
    def after_fork(self) -> None: ...


_inherited: WeakSet[Inherited] = WeakSet()


def reset_after_fork(value: Inherited) -> None:
    """Has a child process call `value.after_fork()` before it does anything else."""
    _inherited.add(value)


def _reset() -> None:
    for value in list(_inherited):
        value.after_fork()


# Windows cannot fork.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset)
