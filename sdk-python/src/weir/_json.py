import json
from collections.abc import Iterable, Mapping
from dataclasses import is_dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any, ClassVar, Protocol, cast
from uuid import UUID

import simplejson
from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python
from typing_extensions import TypeVar

from weir._annotations import adapter_for
from weir._errors import invalid
from weir._models import Unwritable, dump_exactly


class _Dataclass(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Any]]


State = dict[str, Any]
Data = Mapping[str, Any] | BaseModel | _Dataclass
T = TypeVar("T", default=Any)

MAX_PATH_LENGTH = 32
MAX_FAULTS_SHOWN = 5


def _exact(digits: str) -> float | Decimal:
    value = float(digits)
    if repr(value) == digits:
        return value
    exact = Decimal(digits)
    return value if Decimal(repr(value)) == exact else exact


class _Written(float):
    """Pydantic makes a Decimal from a float's `str`, so this lets 1.10 keep its last zero."""

    digits: str

    def __str__(self) -> str:
        return getattr(self, "digits", repr(self))


def _exact_as_written(digits: str) -> float | Decimal:
    value = _exact(digits)
    if isinstance(value, float) and repr(value) != digits:
        value = _Written(value)
        value.digits = digits
    return value


def _convert(value: object) -> object:
    """Called for each value that is not of one of JSON's own types."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, BaseModel) or (is_dataclass(value) and not isinstance(value, type)):
        return dump_exactly(adapter_for(type(value)), value)
    if isinstance(value, date | time | timedelta | UUID):
        return to_jsonable_python(value)
    if isinstance(value, Enum):
        return value.value
    raise TypeError(f"it is of type {type(value).__name__}")


_DECODER = json.JSONDecoder(parse_float=_exact)
# Pydantic's own parser would take each Decimal through a float.
_TYPED_DECODER = json.JSONDecoder(parse_float=_exact_as_written)
# The standard encoder cannot write a Decimal as a number.
_ENCODER = simplejson.JSONEncoder(
    ensure_ascii=False,
    allow_nan=False,
    separators=(",", ":"),
    default=_convert,
    encoding=None,  # type: ignore[arg-type]  # Refuses bytes. The stubs lack this value.
)


def parse_json(text: str, as_type: type[T] | None = None, what: str = "value") -> T:
    """Like `json.loads`, but a number that a float would change becomes a `Decimal`.

    With `as_type`, the value is checked against that type and converted to it.
    """
    if as_type is None:
        return cast(T, _DECODER.decode(text))
    return cast(T, _validate(_TYPED_DECODER.decode(text), as_type, what))


def dump_json(value: object, what: str = "value", as_type: Any = None) -> str:
    """Like `json.dumps`, but writes a `Decimal` digit for digit, and refuses NaN and infinity.

    It also writes models, dataclasses, times, UUIDs and enums. With `as_type`, it checks the value first.
    """
    if as_type is not None:
        value = _validate(value, as_type, what)
    try:
        # A TypedDict, unlike a model, does not know at run time how its members are to be written.
        if as_type is not None and isinstance(value, dict):
            value = dump_exactly(adapter_for(as_type), value)
        text: str = _ENCODER.encode(value)
    except Exception as error:
        keys, fault = _locate(value, error)
        raise invalid(f"{_path(what, keys)} is not JSON: {fault}") from None
    # Protobuf refuses a lone surrogate, and Python's escape for one is also JSON's.
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def _validate(value: object, as_type: Any, what: str) -> object:
    try:
        return adapter_for(as_type).validate_python(value)
    except ValidationError as error:
        # The values stay out of the message, since they may be private and it is stored.
        faults = [f"{_path(what, each['loc'])}: {each['msg']}" for each in error.errors()]
        if len(faults) > MAX_FAULTS_SHOWN:
            faults[MAX_FAULTS_SHOWN:] = [f"and {len(faults) - MAX_FAULTS_SHOWN} more"]
        raise invalid("; ".join(faults)) from None


def _path(root: str, keys: Iterable[object]) -> str:
    return root + "".join(f".{key}" if str(key).isidentifier() else f"[{key!r}]" for key in keys)


def _locate(value: object, error: Exception) -> tuple[list[object], Exception]:
    """Follows the members that the encoder refuses, down to the one that is at fault."""
    keys: list[object] = []
    above: list[object] = []
    while len(keys) < MAX_PATH_LENGTH and not any(value is each for each in above):
        above.append(value)
        for key, member in _members(value):
            try:
                _ENCODER.encode(member)
            except Exception as inner:
                keys.append(key)
                value, error = member, inner
                break
    return keys, error


def _members(value: object) -> Iterable[tuple[object, object]]:
    try:
        content = value if isinstance(value, list | tuple) else _convert(value)
    except Unwritable as error:
        content = error.content
    except Exception:
        return ()
    if isinstance(content, dict):
        return content.items()
    return enumerate(content) if isinstance(content, list | tuple) else ()
