"""A replay has only a failed step's type and message. Both it and the first attempt go by those alone."""

import inspect
import re
from typing import Any

from pydantic_ai import ModelResponse, exceptions
from pydantic_ai.exceptions import ModelAPIError, ModelHTTPError

from weir._errors import StepFailedError

_HTTP_MESSAGE = re.compile(r"status_code: (\d+), model_name: .*?, body: (.*)", re.DOTALL)


def is_refusal(error: Exception) -> bool:
    """The provider would not take the call, so it has cost nothing."""
    return isinstance(error, ModelHTTPError) and not error.in_stream


def broke_off(response: ModelResponse) -> bool:
    """The framework takes a stream that has merely stopped for a whole reply, and makes up its end."""
    has_end = "finish_reason" in (response.provider_details or {}) or response.usage.total_tokens > 0
    return response.provider_name is not None and not has_end


def model_error_of(failure: StepFailedError, model_name: str) -> ModelAPIError | None:
    """The framework's own error, which its fallbacks and the handler's `except` clauses look for."""
    kind = getattr(exceptions, failure.error_type, None)
    if not (isinstance(kind, type) and issubclass(kind, ModelAPIError)):
        return None
    if http := _HTTP_MESSAGE.match(str(failure)):
        category: Any = None if kind in (ModelHTTPError, ModelAPIError) else kind
        return ModelHTTPError.for_category(
            category, status_code=int(http[1]), model_name=model_name, body=http[2]
        )
    # A kind that is made of other arguments cannot be made again, as those are not stored.
    return (kind if "message" in inspect.signature(kind).parameters else ModelAPIError)(
        model_name, str(failure)
    )
