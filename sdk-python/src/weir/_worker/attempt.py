from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from weir._handler import Handler
from weir.v1.handler_step_pb2 import StepCall
from weir.v1.worker_service_pb2 import LeasedTask, TaskResult

if TYPE_CHECKING:
    from weir._worker.carrier import Carrier


class Attempt:
    """The worker's record of one leased task. It lasts until its result and its costs are acknowledged."""

    def __init__(self, leased: LeasedTask, state_json: str, handler: Handler, now_s: float) -> None:
        self.leased = leased
        self.token = leased.token
        self.state_json = state_json
        self.handler = handler
        lease = leased.lease
        self.lease_s = lease.seconds + lease.nanos / 1e9
        self.carrier: Carrier | None = None

        self.waiting_since_s = now_s
        self.began_s = 0.0
        # The first to acquire it decides: the runner that the handler begins, or the worker that it won't.
        self.claim = threading.Lock()
        # The service has yet to acknowledge that the handler may begin.
        self.is_confirming = False
        self.stopped = threading.Event()
        self.stopped_s: float | None = None
        self.on_stop: Callable[[], None] | None = None
        self.timeout: asyncio.TimerHandle | None = None

        # Those of its handler's steps that have no reply yet, by id.
        self.calls: dict[int, StepCall] = {}
        # Those yet to be acknowledged. An abandoned attempt has two: its release, and then its handler's.
        self.results: list[TaskResult] = []
        self.has_ended = False
        self.is_abandoned = False

        # The highest totals that the handler has reported, that are on their way, and that the service has.
        self.cost_units = -1
        self.sent_cost_units = -1
        self.acked_cost_units = -1
        self.cost_sent_s = 0.0
        self.cost_timer: asyncio.TimerHandle | None = None

    @property
    def is_done(self) -> bool:
        """Whether there is nothing left to send, unless the handler reports a further cost."""
        return self.has_ended and not self.results and self.cost_units <= self.acked_cost_units
