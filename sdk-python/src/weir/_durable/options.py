"""Checks the options of a step, and turns them into the contract's messages."""

import random
from datetime import timedelta

from weir._errors import invalid
from weir._messages import check_cost, duration, seconds
from weir._steps import Retry
from weir.v1 import handler_step_pb2 as pb
from weir.v1.workflow_pb2 import Delay

DEFAULT_MAX_ATTEMPTS = 3


def start(cost_units: int, limit_group: str, limit_group_value: str) -> pb.StepStart | None:
    """None for a step that holds nothing, and so need not ask whether it may begin."""
    if limit_group_value and not limit_group:
        raise invalid("limit_group_value needs a limit_group")
    if not (check_cost(cost_units) or limit_group):
        return None
    return pb.StepStart(cost_units=cost_units, limit_group=limit_group, limit_group_value=limit_group_value)


def max_attempts(retry: Retry | None) -> int:
    if retry is None:
        return 1
    for pause in (retry.initial_backoff, retry.max_backoff):
        if pause is not None:
            delay(pause)
    most = DEFAULT_MAX_ATTEMPTS if retry.max_attempts is None else retry.max_attempts
    if not isinstance(most, int) or most < 1:
        raise invalid(f"max_attempts must be an integer of at least 1, not {most!r}")
    return most


def backoff(retry: Retry, attempt: int) -> pb.StepWait:
    """It doubles with each try, and is shortened at random by up to half, as between a task's attempts."""
    first_s = 1 if retry.initial_backoff is None else seconds(retry.initial_backoff)
    most_s = max(60, first_s) if retry.max_backoff is None else seconds(retry.max_backoff)
    pause_s = min(most_s, first_s * 2 ** min(attempt - 1, 40)) * random.uniform(0.5, 1)
    return pb.StepWait(backoff=delay(timedelta(seconds=pause_s)))


def delay(time: timedelta) -> Delay:
    if seconds(time) < 0:
        raise invalid(f"a pause cannot be negative, as {time} is")
    return Delay(duration=duration(time))
