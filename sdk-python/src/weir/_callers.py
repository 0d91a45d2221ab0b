"""Lets one coroutine serve async and plain code alike, by leaving all its waiting to a caller."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from contextvars import Context
from functools import partial
from queue import SimpleQueue
from typing import Any, Protocol, TypeVar, cast

from weir._inbox import Inbox

T = TypeVar("T")

Wake = Callable[[T], None]
"""Gives a waiting caller its answer. Any thread may call it."""


class Caller(Protocol):
    async def answer(self, ask: Callable[[Wake[T]], None]) -> T:
        """Calls `ask`, and waits for what is given to its argument."""

    async def run_on(self, loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> T: ...


class _Blocking:
    """Blocks its thread, so a coroutine that uses it never yields, and `complete` can run that."""

    async def answer(self, ask: Callable[[Wake[T]], None]) -> T:
        answers: SimpleQueue[T] = SimpleQueue()
        ask(answers.put)
        return answers.get()

    async def run_on(self, loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> T:
        return wait_on(loop, work)


class _Awaiting(threading.local):
    """Each thread has an inbox for its loop, so that answers which come together share a wake-up."""

    _inbox: Inbox | None = None

    async def answer(self, ask: Callable[[Wake[T]], None]) -> T:
        loop = asyncio.get_running_loop()
        if self._inbox is None or self._inbox.loop is not loop:
            # In an empty context, or it would keep this handler's variables for good.
            self._inbox = Context().run(Inbox, loop)
        future: asyncio.Future[T] = loop.create_future()
        ask(partial(_wake, self._inbox, future))
        return await future

    async def run_on(self, loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> T:
        if loop is asyncio.get_running_loop():
            return await work
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, loop))


def _wake(inbox: Inbox, future: asyncio.Future[T], value: T) -> None:
    def resolve() -> None:
        if not future.done():
            future.set_result(value)

    # The loop may have closed by now.
    with suppress(RuntimeError):
        inbox.post(resolve)


BLOCKING: Caller = _Blocking()
AWAITING: Caller = _Awaiting()


def complete(work: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine whose caller is `BLOCKING`."""
    try:
        work.send(None)
    except StopIteration as end:
        return cast(T, end.value)
    raise RuntimeError("plain code cannot await")


def wait_on(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> T:
    future = asyncio.run_coroutine_threadsafe(work, loop)
    try:
        return future.result()
    finally:
        # After a KeyboardInterrupt, the call must not go on unseen.
        future.cancel()
