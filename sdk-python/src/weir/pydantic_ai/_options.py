from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

from pydantic_ai import ModelResponse
from pydantic_ai.durable_exec import ModelRequestParams

from weir._steps import Retry


def total_tokens(response: ModelResponse) -> int:
    return response.usage.total_tokens


@dataclass(frozen=True, kw_only=True)
class Options:
    name: str
    cost_units: int | Callable[[ModelRequestParams], float]
    cost_of: Callable[[ModelResponse], float]
    limit_group: str
    limit_group_value: str
    retry: Retry | None
    write_text: bool
    approval_timeout: timedelta | None
