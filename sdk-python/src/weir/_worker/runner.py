"""Runs handlers: plain ones on threads, and async ones on the program's event loop."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import Context, copy_context
from functools import partial
from time import monotonic
from typing import Any, Protocol, cast

from weir._task import Task
from weir._threads import CLIENT_LOOP, HANDLER_LOOP, THREADS
from weir._worker.attempt import Attempt
from weir._worker.inbox import Inbox
from weir._worker.outcome import call_handler, raised, returned
from weir.v1.worker_service_pb2 import TaskResult


class Listener(Protocol):
    """Its methods are called on the worker's loop."""

    def began(self, attempt: Attempt) -> None: ...
    def ended(self, attempt: Attempt, result: TaskResult | None) -> None: ...
    def cost_reported(self, attempt: Attempt, total_units: int) -> None: ...
    def loop_ended(self) -> None: ...


class Runner:
    """Make it on the loop of the client. Any thread may then call its methods."""

    def __init__(self, inbox: Inbox, listener: Listener) -> None:
        self._inbox = inbox
        self._listener = listener
        # Each attempt runs in a copy of this, so that none sees what another has set.
        self._context = copy_context()
        self._awaited: dict[Attempt, tuple[asyncio.Task[Any], Awaitable[object]]] = {}
        self._probed_s: float | None = None
        self._is_stopped = False
        self._is_over = asyncio.Event()
        # The blocking client's own loop stays free for its calls.
        self._loop = None if CLIENT_LOOP.is_current else asyncio.get_running_loop()
        self._sentinel = self._loop.create_task(self._notice_end_of_loop()) if self._loop else None

    @property
    def is_stranded(self) -> bool:
        """Whether some handlers wait on a loop that does not run."""
        return bool(self._awaited) and self._loop is not None and not self._loop.is_running()

    def start(self, attempts: list[Attempt]) -> None:
        for attempt in attempts:
            if not attempt.handler.is_async:
                context = self._context.copy()
                THREADS.submit(partial(context.run, self._run_plain, attempt))
        if coroutines := [attempt for attempt in attempts if attempt.handler.is_async]:
            self._on_loop(self._start_async, coroutines)

    def tell_to_stop(self, attempt: Attempt) -> None:
        attempt.stopped.set()
        if self._loop:
            self._on_loop(self._cancel, attempt)

    def lag_s(self, now_s: float) -> float:
        """How long the loop has been blocked while it has handlers to run. Ask again and again."""
        if self._probed_s is None and self._awaited:
            self._probed_s = now_s
            self._on_loop(setattr, self, "_probed_s", None)
        return now_s - (self._probed_s or now_s)

    def stop(self) -> None:
        self._is_stopped = True
        if self._sentinel:
            self._on_loop(self._end_if_idle)

    def _on_loop(self, call: Callable[..., object], *arguments: object) -> None:
        loop = self._loop = self._loop or HANDLER_LOOP.get()
        try:
            loop.call_soon_threadsafe(call, *arguments)
        except RuntimeError:
            self._inbox.post(self._listener.loop_ended)

    def _begin(self, attempt: Attempt) -> bool:
        if not attempt.claim.acquire(blocking=False):
            return False
        attempt.began_s = monotonic()
        self._inbox.post(self._listener.began, attempt)
        return True

    def _call(self, attempt: Attempt) -> object:
        def on_cost(total_units: int) -> None:
            self._inbox.post(self._listener.cost_reported, attempt, total_units)

        # The attempt does not refer back to the task: a cycle would keep its state until a collection.
        return call_handler(attempt, Task(attempt.leased, on_cost, attempt.stopped))

    def _end(self, attempt: Attempt, result: TaskResult | None) -> None:
        self._inbox.post(self._listener.ended, attempt, result)

    def _run_plain(self, attempt: Attempt) -> None:
        if not self._begin(attempt):
            return
        try:
            output = self._call(attempt)
        except BaseException as error:
            self._end(attempt, raised(attempt, error))
            return
        # An async function behind an ordinary decorator returns its coroutine here.
        if inspect.isawaitable(output):
            self._on_loop(self._take_over, attempt, output, copy_context())
        else:
            self._end(attempt, returned(attempt, output))

    def _start_async(self, attempts: list[Attempt]) -> None:
        loop = asyncio.get_running_loop()
        for attempt in attempts:
            # The loop holds a task until its first turn, and `_awaited` from then on.
            loop.create_task(self._run_async(attempt, None), context=self._context.copy())  # noqa: RUF006

    def _take_over(self, attempt: Attempt, output: Awaitable[object], context: Context) -> None:
        def check(task: asyncio.Task[None]) -> None:
            # A task that is cancelled before its first turn runs none of its code.
            if task.cancelled():
                self._end(attempt, raised(attempt, asyncio.CancelledError()))

        loop = asyncio.get_running_loop()
        loop.create_task(self._run_async(attempt, output), context=context).add_done_callback(check)

    async def _run_async(self, attempt: Attempt, output: Awaitable[object] | None) -> None:
        if output is None and not self._begin(attempt):
            return
        try:
            output = cast(Awaitable[object], self._call(attempt)) if output is None else output
            self._awaited[attempt] = cast(asyncio.Task[Any], asyncio.current_task()), output
            if attempt.stopped.is_set():
                _close(output)
                raise asyncio.CancelledError
            value = await output
            # An async decorator may return the coroutine of the function that it wraps.
            while inspect.iscoroutine(value):
                value = await value
        except BaseException as error:
            # A loop that ends cancels all its tasks, and any of them may be the reason. They count as lost
            # with the process, so that the service tells the culprit from its neighbours.
            is_lost = self._sentinel and self._sentinel.cancelling() and not attempt.stopped.is_set()
            is_lost = is_lost and isinstance(error, asyncio.CancelledError)
            self._end(attempt, None if is_lost else raised(attempt, error))
            if isinstance(error, KeyboardInterrupt | GeneratorExit) and self._sentinel:
                raise
        else:
            self._end(attempt, returned(attempt, value))
        finally:
            self._awaited.pop(attempt, None)
            self._end_if_idle()

    def _cancel(self, attempt: Attempt) -> None:
        if attempt in self._awaited:
            self._awaited[attempt][0].cancel()

    def _end_if_idle(self) -> None:
        if self._is_stopped and not self._awaited:
            self._is_over.set()

    async def _notice_end_of_loop(self) -> None:
        """`asyncio.run` ends by cancelling every task, this one included, and waiting for them all."""
        try:
            await self._is_over.wait()
        finally:
            self._inbox.post(self._listener.loop_ended)
            # An abandoned handler has ignored one cancellation already, and could hold up the exit for ever.
            for attempt, (task, output) in list(self._awaited.items()):
                if attempt.is_abandoned:
                    _close(output)
                    task.cancel()


def _close(output: Awaitable[object]) -> None:
    if inspect.iscoroutine(output):
        with suppress(Exception):
            output.close()
