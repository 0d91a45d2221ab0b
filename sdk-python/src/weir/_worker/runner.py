"""Runs handlers: plain ones on threads, and async ones on the program's event loop."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import Context, copy_context
from functools import partial
from time import monotonic
from typing import Any, Protocol, cast

from weir._callers import AWAITING, BLOCKING, complete
from weir._durable.link import Link
from weir._durable.steps import Steps
from weir._task import CURRENT_STEPS, AsyncTask, Task
from weir._threads import CLIENT_LOOP, HANDLER_LOOP, THREADS
from weir._worker.attempt import Attempt
from weir._worker.ledger import Host
from weir._worker.outcome import call_handler, raised, returned
from weir.v1.worker_service_pb2 import TaskResult


class Listener(Host, Protocol):
    """Its methods are called on the worker's loop."""

    def began(self, attempt: Attempt) -> None: ...
    def loop_ended(self) -> None: ...


class Runner:
    """Make it on the loop of the client. Any thread may then call its methods."""

    def __init__(self, listener: Listener) -> None:
        self._inbox = listener.inbox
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

    def _begin(self, attempt: Attempt) -> Steps | None:
        if not attempt.claim.acquire(blocking=False):
            return None
        attempt.began_s = monotonic()
        self._inbox.post(self._listener.began, attempt)
        return Steps(Link(attempt, self._listener))

    def _run_plain(self, attempt: Attempt) -> None:
        if not (steps := self._begin(attempt)):
            return
        try:
            if attempt.leased.has_stored_steps:
                complete(steps.load(BLOCKING))
            output = _call(steps)
        except BaseException as error:
            _fail(steps, error)
            return
        # An async function behind an ordinary decorator returns its coroutine here.
        if inspect.isawaitable(output):
            self._on_loop(self._take_over, steps, output, copy_context())
        else:
            _end(steps, returned(attempt, output))

    def _start_async(self, attempts: list[Attempt]) -> None:
        loop = asyncio.get_running_loop()
        for attempt in attempts:
            # The loop holds a task until its first turn, and `_awaited` from then on.
            loop.create_task(self._begin_async(attempt), context=self._context.copy())  # noqa: RUF006

    def _take_over(self, steps: Steps, output: Awaitable[object], context: Context) -> None:
        def check(task: asyncio.Task[None]) -> None:
            # A task that is cancelled before its first turn runs none of its code.
            if task.cancelled():
                _fail(steps, asyncio.CancelledError())

        loop = asyncio.get_running_loop()
        loop.create_task(self._run_async(steps, output), context=context).add_done_callback(check)

    async def _begin_async(self, attempt: Attempt) -> None:
        if steps := self._begin(attempt):
            await self._run_async(steps, _load_and_call(steps))

    async def _run_async(self, steps: Steps, output: Awaitable[object]) -> None:
        attempt = steps.link.attempt
        try:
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
            if is_lost and isinstance(error, asyncio.CancelledError):
                _end(steps, None)
            else:
                _fail(steps, error)
            if isinstance(error, KeyboardInterrupt | GeneratorExit) and self._sentinel:
                raise
        else:
            _end(steps, returned(attempt, value))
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


def _call(steps: Steps) -> object:
    attempt = steps.link.attempt
    CURRENT_STEPS.set(steps)
    # The attempt does not refer back to the task: a cycle would keep its state until a collection.
    return call_handler(
        attempt, (AsyncTask if attempt.handler.types().awaits else Task)(attempt.leased, steps)
    )


async def _load_and_call(steps: Steps) -> object:
    if steps.link.attempt.leased.has_stored_steps:
        await steps.load(AWAITING)
    return await cast(Awaitable[object], _call(steps))


def _fail(steps: Steps, error: BaseException) -> None:
    """How a suspended handler unwinds is of no interest, and costly to describe."""
    link = steps.link
    _end(steps, None if link.is_cut_off else raised(link.attempt, error, steps.failures.uncaught_keys(error)))


def _end(steps: Steps, result: TaskResult | None) -> None:
    steps.link.finish(result)
    steps.failures.clear()


def _close(output: Awaitable[object]) -> None:
    if inspect.iscoroutine(output):
        with suppress(Exception):
            output.close()
