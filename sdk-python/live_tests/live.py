"""These tests need a real service at WEIR_ADDRESS. `npm run test:languages -- python` starts one for them."""

import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any
from uuid import uuid4

from weir import DispatchedRun, Handler, Retry, RunHandle, Weir, Workflow

PATIENCE = timedelta(seconds=30)
QUICKLY = Retry(initial_backoff=timedelta(milliseconds=1))


def start(weir: Weir, act: Handler, *, slots: int = 8, **options: Any) -> DispatchedRun:
    """Runs the handler on a queue of its own. With one slot, it is suspended as soon as it waits."""
    flow = Workflow("live", queue=str(uuid4()), retry=QUICKLY).step(act)
    weir.worker(flow, concurrency=slots)
    return weir.dispatch(flow, **options)


def eventually(condition: Callable[[], object]) -> None:
    deadline_s = time.monotonic() + PATIENCE.total_seconds()
    while not condition():
        assert time.monotonic() < deadline_s
        time.sleep(0.01)


def until_suspended(run: RunHandle) -> None:
    eventually(lambda: run.status().tasks.suspended_count)


def kinds_of(run: RunHandle) -> list[str | None]:
    return [event.WhichOneof("kind") for event in run.history()]


def keys_of(run: RunHandle) -> list[str]:
    return [event.handler_step_ended.key for event in run.history() if event.HasField("handler_step_ended")]


def chunks_of(run: RunHandle) -> list[Any]:
    return [item.chunk for item in run.stream()]


def until_asked(run: RunHandle) -> str:
    """Returns the gate's prompt."""
    eventually(lambda: run.status().wait.visit_id)
    return run.status().wait.prompt
