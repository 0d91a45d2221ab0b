"""The parts that a workflow's steps are made of."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Any, Literal, TypedDict

from google.protobuf.struct_pb2 import Struct

from weir._errors import invalid
from weir._handler import Handler
from weir._json import Data, dump_json, parse_json
from weir._messages import duration
from weir.v1 import workflow_pb2 as pb

Mode = Literal["all", "any", "quorum"]


@dataclass(frozen=True, kw_only=True)
class Retry:
    max_attempts: int | None = None
    initial_backoff: timedelta | None = None
    max_backoff: timedelta | None = None

    def encode(self) -> pb.RetryPolicy:
        return pb.RetryPolicy(
            max_attempts=self.max_attempts,
            initial_backoff=duration(self.initial_backoff),
            max_backoff=duration(self.max_backoff),
        )


@dataclass(frozen=True)
class TaskSpec:
    """A handler, or the name of one that is served elsewhere, with the settings of its task."""

    handler: Handler | str
    _: KW_ONLY
    cost_units: int | None = None
    queue: str = ""
    retry: Retry | None = None
    timeout: timedelta | None = None
    lease: timedelta | None = None
    next_steps: Sequence[str] = ()
    limit_group: str = ""
    limit_group_key: str = ""

    def encode(self) -> pb.Task:
        if not isinstance(self.handler, Handler | str):
            raise invalid("a step takes a handler or its name: decorate the function with @handler")
        return pb.Task(
            handler=self.handler if isinstance(self.handler, str) else self.handler.name,
            cost_units=self.cost_units,
            queue=self.queue,
            retry=self.retry.encode() if self.retry else None,
            timeout=duration(self.timeout),
            lease=duration(self.lease),
            next_steps=strings("next_steps", self.next_steps),
            limit_group=self.limit_group,
            limit_group_key=self.limit_group_key,
        )


Work = Handler | str | TaskSpec


class StepOptions(TypedDict, total=False):
    name: str
    when: str
    timeout: timedelta
    on_timeout: str
    compensation: Work


def spec_of(work: Work) -> TaskSpec:
    return work if isinstance(work, TaskSpec) else TaskSpec(work)


def strings(what: str, values: Sequence[str]) -> Sequence[str]:
    """A string is a sequence of strings too, and would be sent letter by letter."""
    if isinstance(values, str):
        raise invalid(f"{what} takes a list of strings, not a string")
    return values


def one_of(**values: str | None) -> dict[str, Any]:
    """Protobuf would keep the last member of a oneof, and drop the others silently."""
    if sum(value is not None for value in values.values()) != 1:
        raise invalid(f"give exactly one of {', '.join(values)}")
    return values


def wait_mode(mode: Mode | None, quorum: int) -> dict[str, Any]:
    name = mode or ("quorum" if quorum else "unspecified")
    return {"mode": f"WAIT_MODE_{name.upper()}", "quorum": quorum}


def signal_filter(match: Data | None, correlation_key: str, only_new: bool) -> pb.SignalFilter | None:
    if match is None and not correlation_key and not only_new:
        return None
    struct = None
    if match is not None:
        values = parse_json(dump_json(match, "match"))
        _check_doubles(values)
        struct = Struct()
        struct.update(values)
    return pb.SignalFilter(match=struct, correlation_key=correlation_key, only_new=only_new)


def _check_doubles(value: object) -> None:
    """A match travels as a protobuf Struct, whose numbers are doubles."""
    if isinstance(value, Decimal) or (isinstance(value, int) and abs(value) >= 2**53):
        raise invalid(f"match cannot hold {value} exactly: use a string, or correlation_key")
    if isinstance(value, Mapping | list):
        for member in value.values() if isinstance(value, Mapping) else value:
            _check_doubles(member)


def name_steps(steps: Sequence[pb.Step]) -> None:
    """A step without a name takes its handler's, if it can. Names are hashed, so every SDK has this rule."""
    wanted = [step.name or step.task.handler or step.for_each.task.handler for step in steps]
    claims = Counter(wanted)
    for index, (step, name) in enumerate(zip(steps, wanted, strict=True)):
        if step.name or not name:
            continue
        if claims[name] == 1 and not re.match(r"_|[0-9]+\Z", name):
            step.name = name
        elif step.HasField("for_each") and not step.for_each.result_key:
            raise invalid(f"step {index} cannot take its handler's name {name!r}: set name or result_key")
