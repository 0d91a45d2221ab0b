"""Turns what a step's function returns or raises into what is stored, and a stored result back."""

import inspect
from typing import Any

from grpc import StatusCode

from weir._errors import BudgetExceededError, WeirError, invalid
from weir._handler import PermanentError
from weir._json import dump_json, parse_json
from weir._worker.outcome import MAX_MESSAGE_LENGTH, is_permanent, message_of, sendable
from weir.v1.handler_step_pb2 import StepEnd, StepError

MAX_RESULT_BYTES = 3 * 1024 * 1024
MAX_TYPE_LENGTH = 256


def returned(result: object, as_type: Any) -> StepEnd:
    """One that cannot be stored fails for good, since another try would be paid for and end alike."""
    try:
        if inspect.iscoroutine(result):
            result.close()
            raise invalid("function is async, so it needs an async handler that takes an AsyncTask")
        text = "" if result is None and as_type is None else dump_json(result, "result", as_type)
        if 4 * len(text) > MAX_RESULT_BYTES and len(text.encode()) > MAX_RESULT_BYTES:
            advice = "write it to an artifact and return the name"
            raise invalid(f"result takes more than {MAX_RESULT_BYTES} bytes: {advice}")
    except Exception as error:
        return raised(PermanentError(f"the step's {error}" if isinstance(error, WeirError) else repr(error)))
    return StepEnd(output_json=text)


def raised(error: BaseException) -> StepEnd:
    name, message = type(error).__name__[:MAX_TYPE_LENGTH], message_of(error)[:MAX_MESSAGE_LENGTH]
    return StepEnd(error=StepError(type=name, message=sendable(message), permanent=_is_hopeless(error)))


def _is_hopeless(error: BaseException) -> bool:
    """Another try after a wrong use of the SDK, or a refusal for the budget, would end the same way."""
    is_misuse = isinstance(error, WeirError) and error.code is StatusCode.INVALID_ARGUMENT
    return is_misuse or isinstance(error, BudgetExceededError) or is_permanent(error)


def parsed(output_json: str, as_type: Any) -> Any:
    """Even a result that was just made is parsed, so that the first attempt sees what a replay will."""
    return parse_json(output_json or "null", as_type, "result")
