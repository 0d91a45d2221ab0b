"""What goes into a handler, and the result for whatever comes out of it."""

import traceback
from collections.abc import Iterator, Sequence
from typing import Any

from google.protobuf.duration_pb2 import Duration

from weir._errors import StepFailedError, WeirError
from weir._handler import PermanentError, ReleaseTask
from weir._json import dump_json, parse_json
from weir._messages import MAX_REQUEST_BYTES
from weir._task import BaseTask
from weir._worker.attempt import Attempt
from weir.v1.worker_service_pb2 import TaskError, TaskResult

# Leaves room for the token and the rest of the request.
MAX_OUTPUT_BYTES = MAX_REQUEST_BYTES - 4096
# What the service keeps of an error.
MAX_MESSAGE_LENGTH = 2000
MAX_STACK_LENGTH = 8000


def call_handler(attempt: Attempt, task: BaseTask[Any]) -> object:
    types, item_json = attempt.handler.types(), attempt.leased.item_json
    # A compensation has no result to convert unless the work is known to have succeeded.
    has_item = item_json and not (types.item and task.undo and not task.undo.outcome_known)
    try:
        state = parse_json(attempt.state_json, types.state, "state")
        task.item = parse_json(item_json, types.item, "item") if has_item else None
    except WeirError as error:
        # Another attempt would get the same values, and this one has done nothing.
        raise PermanentError(f"handler {attempt.handler.name!r} cannot take its task: {error}") from None
    return attempt.handler.function(state, task)


def released(*, still_running: bool = False) -> TaskResult:
    return TaskResult(release_after=Duration(), interrupted=still_running, still_running=still_running)


def returned(attempt: Attempt, output: object) -> TaskResult:
    try:
        text = "{}" if output is None else dump_json(output, "output", attempt.handler.types().output)
    except BaseException as error:
        return unsendable(f"the handler's {error}" if isinstance(error, WeirError) else _describe(error))
    if not text.startswith("{"):
        return unsendable(f"the handler's output must be a JSON object, not a {type(output).__name__}")
    result = TaskResult(output_json=text, interrupted=attempt.stopped.is_set())
    # A character takes four bytes at most, which spares most outputs the weighing.
    if 4 * len(text) > MAX_OUTPUT_BYTES and (size := result.ByteSize()) > MAX_OUTPUT_BYTES:
        message = f"the handler's output takes {size} bytes, too many for a request of 8 MiB"
        return unsendable(f"{message}: store it elsewhere and return a reference")
    return result


def raised(attempt: Attempt, error: BaseException, uncaught_keys: Sequence[str] = ()) -> TaskResult:
    """With a `PermanentError`, even a handler that was told to stop vouches that its work had no effect."""
    interrupted = attempt.stopped.is_set()
    # A TaskGroup wraps what its tasks raise.
    errors = list(_leaves(error))
    releases = [each for each in errors if isinstance(each, ReleaseTask)]
    if len(releases) == len(errors):
        return TaskResult(release_after=releases[0].after, interrupted=interrupted)
    permanent = is_permanent(error)
    stack = "".join(traceback.format_exception(error))
    result = _failed(_describe(error), stack, permanent=permanent, interrupted=interrupted and not permanent)
    result.error.uncaught_keys.extend(uncaught_keys)
    return result


def is_permanent(error: BaseException) -> bool:
    return all(
        isinstance(each, PermanentError) or (isinstance(each, StepFailedError) and each.permanent)
        for each in _leaves(error)
    )


def sendable(text: str) -> str:
    """Protobuf refuses a lone surrogate."""
    return text.encode(errors="replace").decode()


def _failed(message: str, stack: str, *, permanent: bool, interrupted: bool) -> TaskResult:
    # A traceback has the place of the error at its end.
    message, stack = sendable(message[:MAX_MESSAGE_LENGTH]), sendable(stack[-MAX_STACK_LENGTH:])
    return TaskResult(
        error=TaskError(message=message, permanent=permanent, stack=stack), interrupted=interrupted
    )


def unsendable(message: str) -> TaskResult:
    """It fails for good, since another attempt would be paid for and end alike. But the work was done."""
    return _failed(message, "", permanent=True, interrupted=True)


def _leaves(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for member in error.exceptions:
            yield from _leaves(member)
    else:
        yield error


def _describe(error: BaseException) -> str:
    """Gives "Type: outer: inner". Without its type, a KeyError, for one, would be only the key."""
    summary = traceback.TracebackException.from_exception(error, limit=0)
    message = next(line for line in summary.format_exception_only() if not line.startswith(" ")).strip()
    if type(error) is PermanentError:
        message = str(error) or "PermanentError"
    elif type(error) is StepFailedError:
        # Its context is no cause: it may be an earlier failure, which the handler was dealing with.
        return (
            f"{error.error_type}: {error}" if error.error_type not in ("", "PermanentError") else str(error)
        )
    return _with_causes(message, summary)


def message_of(error: BaseException) -> str:
    """Gives "outer: inner", for a step's error, whose type is stored beside it."""
    summary = traceback.TracebackException.from_exception(error, limit=0)
    return _with_causes(str(summary) or type(error).__name__, summary, with_context=False)


def _with_causes(message: str, summary: traceback.TracebackException, *, with_context: bool = True) -> str:
    for cause in _causes(summary, with_context):
        text = str(cause) or next(iter(cause.format_exception_only())).strip()
        # Many errors quote their cause already.
        if text not in message:
            message += f": {text}"
    return message


def _causes(
    summary: traceback.TracebackException, with_context: bool
) -> Iterator[traceback.TracebackException]:
    """Those that a traceback would show, outermost first. The summary has no cycles."""
    pending = [summary]
    while pending:
        error = pending.pop()
        if error is not summary:
            yield error
        if cause := error.__cause__ or (
            None if error.__suppress_context__ or not with_context else error.__context__
        ):
            pending.append(cause)
        pending += reversed(error.exceptions or ())
