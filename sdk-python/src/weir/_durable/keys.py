"""Every SDK makes the same keys, so that a worker in another language can take a task over.

A step's key is its name, after the key of the step around it and a "/". "#2" marks the name's second use
there, and "~2" the step's second try. A wait's key begins with its kind and a ":".
"""

from collections.abc import Iterator
from hashlib import sha256
from itertools import count

from weir._errors import invalid
from weir._messages import check_name

MAX_KEY_BYTES = 1000

_ESCAPES = {ord(sign): f"%{ord(sign):X}" for sign in "%#/:~"}


def escaped(what: str, name: str) -> str:
    return check_name(what, name).translate(_ESCAPES)


def digest_of(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:16]


def key_of_try(key: str, attempt: int) -> str:
    return f"{key}~{attempt}" if attempt > 1 else key


class Keys:
    """Gives keys to the steps of one handler, or to those inside one step. Threads may share it."""

    def __init__(self, outer_key: str = "") -> None:
        self._prefix = outer_key and f"{outer_key}/"
        self._uses: dict[str, Iterator[int]] = {}

    def count_use(self, name: str) -> int:
        return next(self._uses.setdefault(name, count(1)))

    def next(self, name: str) -> str:
        use = self.count_use(name)
        key = f"{self._prefix}{name}#{use}" if use > 1 else f"{self._prefix}{name}"
        if len(key.encode()) > MAX_KEY_BYTES:
            raise invalid(
                f"a step's name, with those of the steps around it, may take {MAX_KEY_BYTES} bytes at most"
            )
        return key
