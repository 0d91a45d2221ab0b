"""Runs one handler, and turns whatever it does into a result."""

import asyncio
import traceback
from collections.abc import Awaitable, Callable
from typing import cast

from google.protobuf.duration_pb2 import Duration

from weir._errors import WeirError
from weir._handler import Handler, PermanentError, ReleaseTask, Task
from weir._json import dump_json, parse_json
from weir._messages import MAX_REQUEST_BYTES
from weir.v1.worker_service_pb2 import LeasedTask, TaskError, TaskResult

# Leaves room for the token and the rest of the request.
MAX_OUTPUT_BYTES = MAX_REQUEST_BYTES - 4096


class Attempt:
    """The worker's record of one leased task."""

    def __init__(self, leased: LeasedTask, on_cost: Callable[["Attempt"], None]) -> None:
        self.leased = leased
        self.token = leased.token
        self.task = Task(leased, lambda: on_cost(self))
        self.lease_s = leased.lease.seconds + leased.lease.nanos / 1e9
        # The highest total that the service has, or that a result carries.
        self._sent_cost_units = -1
        # A coroutine that is cancelled before its first turn never begins.
        self.began = False
        # Its result is fixed: of what the handler does from here on, only costs count.
        self.settled = False
        # One for the running handler, and one for a pending report. The slot is free when none is left.
        self.holds = 0
        self.coroutine: asyncio.Task[TaskResult] | None = None
        self.heartbeat: asyncio.TimerHandle | None = None
        self.timeout: asyncio.TimerHandle | None = None

    @property
    def has_unsent_cost(self) -> bool:
        total = self.task.reported_cost_units
        return total is not None and total > self._sent_cost_units

    def note_cost_sent(self, cost_units: int) -> None:
        self._sent_cost_units = max(self._sent_cost_units, cost_units)

    def abort(self) -> None:
        """Tells the handler to stop, once. The attempt goes on until it has ended, as it may yet succeed."""
        if self.settled or self.task.stopped.is_set():
            return
        self.task.stopped.set()
        if self.coroutine:
            self.coroutine.cancel()

    def run_plain(self, handler: Handler) -> TaskResult:
        try:
            return _returned(handler.function(parse_json(self.leased.state_json), self.task))
        except BaseException as error:
            return _raised(error, self.task.stopped.is_set())

    async def run_async(self, handler: Handler) -> TaskResult:
        self.began = True
        try:
            output = handler.function(parse_json(self.leased.state_json), self.task)
            return _returned(await cast(Awaitable[object], output))
        except (Exception, asyncio.CancelledError, SystemExit) as error:
            return _raised(error, self.task.stopped.is_set())


def released(*, interrupted: bool = False) -> TaskResult:
    return TaskResult(release_after=Duration(), interrupted=interrupted)


def failed(
    message: str, *, permanent: bool = False, stack: str = "", interrupted: bool = False
) -> TaskResult:
    # The service keeps this much. A traceback has its cause at the end.
    message, stack = (text.encode(errors="replace").decode() for text in (message[:2000], stack[-8000:]))
    return TaskResult(
        error=TaskError(message=message, permanent=permanent, stack=stack), interrupted=interrupted
    )


def _unsendable(message: str) -> TaskResult:
    """It fails for good, since another attempt would be paid for and end alike. But the work was done."""
    return failed(message, permanent=True, interrupted=True)


def _returned(output: object) -> TaskResult:
    try:
        result = TaskResult(output_json="{}" if output is None else dump_json(output, "the handler's output"))
    except WeirError as error:
        return _unsendable(str(error))
    if (size := result.ByteSize()) > MAX_OUTPUT_BYTES:
        message = f"the handler's output takes {size} bytes, too many for a request of 8 MiB"
        return _unsendable(f"{message}: store it elsewhere and return a reference")
    return result


def _raised(error: BaseException, aborted: bool) -> TaskResult:
    """With a `PermanentError`, even a handler that was aborted vouches that its work failed."""
    if isinstance(error, ReleaseTask):
        return TaskResult(release_after=error.after, interrupted=aborted)
    # With its type, since the text of a KeyError, for one, is only the key.
    message = "".join(traceback.format_exception_only(error)).strip()
    stack = "".join(traceback.format_exception(error))
    permanent = isinstance(error, PermanentError)
    return failed(message, permanent=permanent, stack=stack, interrupted=aborted and not permanent)
