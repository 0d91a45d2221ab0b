"""Runs one handler, and turns whatever it does into a result."""

import asyncio
import traceback
from collections.abc import Awaitable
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

    def __init__(self, leased: LeasedTask) -> None:
        self.leased = leased
        self.token = leased.token
        self.task = Task(leased)
        self.lease_s = leased.lease.seconds + leased.lease.nanos / 1e9
        # Its result is fixed, or nobody wants one: what the handler does from here on is ignored.
        self.settled = False
        # One for the running handler, and one for a pending report. The slot is free when none is left.
        self.holds = 0
        self.coroutine: asyncio.Task[TaskResult] | None = None
        self.heartbeat: asyncio.TimerHandle | None = None
        self.timeout: asyncio.TimerHandle | None = None

    def run_plain(self, handler: Handler) -> TaskResult:
        try:
            return _returned(handler.function(parse_json(self.leased.state_json), self.task))
        except BaseException as error:
            return _raised(error)

    async def run_async(self, handler: Handler) -> TaskResult:
        try:
            output = handler.function(parse_json(self.leased.state_json), self.task)
            return _returned(await cast(Awaitable[object], output))
        except (Exception, asyncio.CancelledError, SystemExit) as error:
            return _raised(error)


def released() -> TaskResult:
    return TaskResult(release_after=Duration())


def failed(message: str, *, permanent: bool = False, stack: str = "") -> TaskResult:
    # The service keeps this much. A traceback has its cause at the end.
    message, stack = (text.encode(errors="replace").decode() for text in (message[:2000], stack[-8000:]))
    return TaskResult(error=TaskError(message=message, permanent=permanent, stack=stack))


def _returned(output: object) -> TaskResult:
    """An output that cannot be sent fails for good: another attempt would be paid for, and end alike."""
    try:
        result = TaskResult(output_json="{}" if output is None else dump_json(output, "the handler's output"))
    except WeirError as error:
        return failed(str(error), permanent=True)
    if (size := result.ByteSize()) > MAX_OUTPUT_BYTES:
        message = f"the handler's output takes {size} bytes, too many for a request of 8 MiB"
        return failed(f"{message}: store it elsewhere and return a reference", permanent=True)
    return result


def _raised(error: BaseException) -> TaskResult:
    if isinstance(error, ReleaseTask):
        return TaskResult(release_after=error.after)
    # With its type, since the text of a KeyError, for one, is only the key.
    message = "".join(traceback.format_exception_only(error)).strip()
    stack = "".join(traceback.format_exception(error))
    return failed(message, permanent=isinstance(error, PermanentError), stack=stack)
