import asyncio
from collections import deque
from collections.abc import Callable
from contextvars import copy_context
from typing import TypeVarTuple

Arguments = TypeVarTuple("Arguments")


class Inbox:
    """Takes calls from any thread to one event loop, in order. Close ones share a wake-up."""

    def __init__(
        self, loop: asyncio.AbstractEventLoop, after_each_batch: Callable[[], None] = lambda: None
    ) -> None:
        self.loop = loop
        self._after_each_batch = after_each_batch
        self._calls: deque[tuple[Callable[..., None], tuple[object, ...]]] = deque()
        self._is_awake = False
        # The loop would otherwise take on the context of whichever handler woke it.
        self._context = copy_context()

    def post(self, call: Callable[[*Arguments], None], *arguments: *Arguments) -> None:
        self._calls.append((call, arguments))
        if not self._is_awake:
            self._is_awake = True
            self.loop.call_soon_threadsafe(self._read, context=self._context)

    def _read(self) -> None:
        # Cleared before the calls are counted, so that any which is not among them wakes the loop again.
        self._is_awake = False
        for _ in range(len(self._calls)):
            call, arguments = self._calls.popleft()
            call(*arguments)
        self._after_each_batch()
