"""Makes Pydantic's adapters for the types that users name."""

from collections.abc import Mapping, MutableMapping, Sequence
from types import NoneType, UnionType
from typing import Any, NotRequired, Required, Union, cast, get_args, get_origin

from pydantic import TypeAdapter
from typing_extensions import TypedDict, get_type_hints, is_typeddict

MAX_ADAPTERS = 1000

_JSON_TYPES = (Any, object, NoneType, None, str, int, float, bool, list, dict)
_CONTAINERS = (Mapping, MutableMapping, Sequence, Union, UnionType)

# By identity, since not every annotation can be hashed. An entry keeps its annotation's id in use.
_adapters: dict[int, tuple[object, TypeAdapter[Any]]] = {}


def adapter_for(annotation: object) -> TypeAdapter[Any]:
    entry = _adapters.get(id(annotation))
    if entry is None:
        if len(_adapters) >= MAX_ADAPTERS:
            _adapters.clear()
        entry = _adapters[id(annotation)] = annotation, TypeAdapter(_with_open_dicts(annotation, ()))
    return entry[1]


def is_plain_json(annotation: object) -> bool:
    """Whether it names only types that JSON has, such as `dict[str, int]`, and so calls for no conversion."""
    outer = get_origin(annotation) or annotation
    return outer in (*_JSON_TYPES, *_CONTAINERS) and all(map(is_plain_json, get_args(annotation)))


def _with_open_dicts(annotation: Any, enclosing: tuple[object, ...]) -> Any:
    """Replaces each TypedDict by a copy that keeps the keys which it does not declare.

    Pydantic would drop those, and before Python 3.12 it refuses a `typing.TypedDict` altogether.
    """
    if is_typeddict(annotation):
        is_configured = hasattr(annotation, "__pydantic_config__")
        return annotation if is_configured or annotation in enclosing else _open_copy(annotation, enclosing)
    before = get_args(annotation)
    after = tuple(_with_open_dicts(each, enclosing) for each in before)
    if all(old is new for old, new in zip(before, after, strict=True)):
        return annotation
    origin: Any = Union if isinstance(annotation, UnionType) else get_origin(annotation)
    return origin[after if len(after) > 1 else after[0]]


def _open_copy(original: Any, enclosing: tuple[object, ...]) -> Any:
    fields: dict[str, Any] = {}
    for key, hint in get_type_hints(original, include_extras=True).items():
        field = _with_open_dicts(hint, (*enclosing, original))
        is_marked = get_origin(field) in (Required, NotRequired)
        fields[key] = field if is_marked or key in original.__required_keys__ else NotRequired[field]
    copy = cast(Any, TypedDict)(original.__name__, fields)
    copy.__pydantic_config__ = {"extra": "allow"}
    return copy
