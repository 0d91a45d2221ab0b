from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from typing import TypeVar
from uuid import uuid4

from google.protobuf.duration_pb2 import Duration

from weir._errors import invalid

T = TypeVar("T")

MAX_REQUEST_BYTES = 8 * 1024 * 1024
MAX_BATCH_BYTES = 4 * 1024 * 1024
MAX_BATCH_SIZE = 1000
MAX_COST_UNITS = 10**12
MAX_NAME_BYTES = 256


def check_cost(units: int) -> int:
    if not isinstance(units, int) or not 0 <= units <= MAX_COST_UNITS:
        raise invalid(f"a cost must be an integer from 0 to {MAX_COST_UNITS}, not {units!r}")
    return units


def check_name(what: str, name: str) -> str:
    if not isinstance(name, str) or not 0 < len(name.encode()) <= MAX_NAME_BYTES:
        raise invalid(f"{what} must be a string of 1 to {MAX_NAME_BYTES} bytes")
    return name


def seconds(value: timedelta) -> float:
    if not isinstance(value, timedelta):
        raise invalid(f"a duration must be a timedelta, not {value!r}")
    return value.total_seconds()


def duration(value: timedelta | None) -> Duration | None:
    if value is None:
        return None
    seconds(value)
    message = Duration()
    message.FromTimedelta(value)
    return message


def given_or_random(what: str, given: str | None) -> str:
    """The id that makes a call safe to repeat. On the wire a blank one means none."""
    if given is None:
        return str(uuid4())
    if not given.strip():
        raise invalid(f"{what} must not be blank")
    return given


def in_batches(items: Iterable[T], bytes_of: Callable[[T], int]) -> Iterator[list[T]]:
    """Splits items into ordered groups that each fit a request. A large item goes alone."""
    batch: list[T] = []
    batch_bytes = 0
    for item in items:
        size = bytes_of(item)
        if batch and (len(batch) == MAX_BATCH_SIZE or batch_bytes + size > MAX_BATCH_BYTES):
            yield batch
            batch, batch_bytes = [], 0
        batch.append(item)
        batch_bytes += size
    if batch:
        yield batch
