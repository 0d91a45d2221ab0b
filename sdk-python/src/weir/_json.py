import json
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import simplejson

from weir._errors import invalid

State = dict[str, Any]
Data = Mapping[str, Any]


def _exact(digits: str) -> float | Decimal:
    value = float(digits)
    if repr(value) == digits:
        return value
    exact = Decimal(digits)
    return value if Decimal(repr(value)) == exact else exact


def _as_dict(value: object) -> dict[Any, Any]:
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"it has a value of type {type(value).__name__}")


_DECODER = json.JSONDecoder(parse_float=_exact)
# The standard encoder cannot write a Decimal as a number.
_ENCODER = simplejson.JSONEncoder(
    ensure_ascii=False,
    allow_nan=False,
    separators=(",", ":"),
    default=_as_dict,
    encoding=None,  # type: ignore[arg-type]  # Refuses bytes. The stubs lack this value.
)


def parse_json(text: str) -> Any:
    """Like `json.loads`, but a number that a float would change becomes a `Decimal`."""
    return _DECODER.decode(text)


def dump_json(value: object, what: str = "the value") -> str:
    """Like `json.dumps`, but writes a `Decimal` digit for digit, and refuses NaN and infinity."""
    try:
        text: str = _ENCODER.encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise invalid(f"{what} is not JSON: {error}") from error
    # Protobuf refuses a lone surrogate, and Python's escape for one is also JSON's.
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()
