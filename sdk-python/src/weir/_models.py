"""Turns what Pydantic knows how to write into values that the JSON encoder writes, or refuses."""

from decimal import Decimal
from math import isfinite
from typing import Any

from pydantic import Secret, SecretBytes, SecretStr, TypeAdapter


def dump_exactly(adapter: TypeAdapter[Any], value: object) -> object:
    """Keys are the aliases, under which they are also read."""
    original = adapter.dump_python(value, by_alias=True, warnings=False)
    try:
        written = adapter.dump_python(value, mode="json", by_alias=True, warnings=False)
    except ValueError as error:
        raise Unwritable(str(error), original) from error
    return _restore(original, written)


class Unwritable(ValueError):
    """Pydantic does not say where it failed, so the place has to be looked for in `content`."""

    def __init__(self, message: str, content: object) -> None:
        super().__init__(message)
        self.content = content


def _restore(original: object, written: object) -> object:
    """Puts back each value that Pydantic's JSON mode changed when nobody had asked it to.

    It makes a string of a Decimal, which is to be a number. It also makes null of NaN, text of bytes and
    stars of a secret, all of which are to be errors.
    """
    if isinstance(written, dict):
        if isinstance(original, dict) and len(original) == len(written):
            return dict(zip(written, map(_restore, original.values(), written.values()), strict=True))
    elif isinstance(written, list):
        if isinstance(original, list | tuple) and len(original) == len(written):
            return list(map(_restore, original, written))
    elif original is not written and _was_changed(original, written):
        return original
    return written


def _was_changed(original: object, written: object) -> bool:
    if isinstance(original, Decimal | Secret | SecretStr | SecretBytes):
        return written == str(original)
    if isinstance(original, bytes | bytearray):
        return written == original.decode(errors="replace")
    return isinstance(original, float) and not isfinite(original) and written is None
