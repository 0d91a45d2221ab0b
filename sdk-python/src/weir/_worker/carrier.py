"""What a stream and the unary calls share: attempts to look after, and what is to be sent for them."""

import asyncio
from dataclasses import dataclass
from itertools import islice

from weir._messages import MAX_BATCH_BYTES, MAX_BATCH_SIZE
from weir._worker.attempt import Attempt
from weir.v1.handler_step_pb2 import StepCall
from weir.v1.worker_service_pb2 import TaskResult, WorkRequest

# Several smaller requests keep the worker, the replica and MongoDB busy at the same time.
MAX_RESULTS = 128
# The event loop cannot sleep for less.
MIN_DELAY_S = 0.001


@dataclass(slots=True)
class Parcel:
    """A request, with what its acknowledgement will settle."""

    request: WorkRequest
    results: list[tuple[Attempt, TaskResult]]
    costs: list[tuple[Attempt, int]]
    starting: list[Attempt]


class Carrier:
    """An attempt has one carrier at a time. A bare one never sends, and keeps it while no stream is open."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self.attempts: set[Attempt] = set()
        self.held: set[Attempt] = set()
        """The attempts that take up a slot, because they have no result yet."""
        self._results: dict[Attempt, None] = {}
        self._heartbeats: dict[Attempt, None] = {}
        self._costs: dict[Attempt, None] = {}
        self._starting: dict[Attempt, None] = {}
        self._calls: dict[int, StepCall] = {}
        self._due = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None

    def add(self, attempt: Attempt) -> None:
        attempt.carrier = self
        self.attempts.add(attempt)
        if not attempt.has_ended:
            self.held.add(attempt)

    def remove(self, attempt: Attempt) -> None:
        attempt.carrier = None
        self.attempts.discard(attempt)
        self.held.discard(attempt)
        for queue in (self._results, self._heartbeats, self._costs, self._starting):
            if queue:
                queue.pop(attempt, None)
        for call_id in attempt.calls:
            self.forget_call(call_id)

    def adopt(self, attempt: Attempt) -> None:
        """Takes an attempt over, and sends again whatever the service has not acknowledged of it."""
        if attempt.carrier:
            attempt.carrier.remove(attempt)
        self.add(attempt)
        if attempt.results:
            self.send_result(attempt)
        self.send_heartbeat(attempt)
        if attempt.is_confirming:
            self.send_starting(attempt)
        if attempt.cost_units > attempt.acked_cost_units:
            self.send_cost(attempt)
        for call in attempt.calls.values():
            self.send_call(call)

    def send_result(self, attempt: Attempt, within_s: float = 0) -> None:
        self.held.discard(attempt)
        self._starting.pop(attempt, None)
        self._heartbeats.pop(attempt, None)
        self._results[attempt] = None
        self._send_within(within_s)

    def send_call(self, call: StepCall, within_s: float = 0) -> None:
        self._calls[call.id] = call
        self._send_within(within_s)

    def forget_call(self, call_id: int) -> None:
        self._calls.pop(call_id, None)

    def _send_within(self, within_s: float) -> None:
        if within_s < MIN_DELAY_S or len(self._results) + len(self._calls) >= MAX_RESULTS:
            self._due.set()
        elif self._timer is None or self._loop.time() + within_s < self._timer.when():
            self._cancel_timer()
            self._timer = self._loop.call_later(within_s, self._due.set)

    def send_heartbeat(self, attempt: Attempt) -> None:
        # One that followed the result would make the task take a slot again.
        if attempt in self.held:
            self._heartbeats[attempt] = None
            self._due.set()

    def send_cost(self, attempt: Attempt) -> None:
        self._costs[attempt] = None
        self._due.set()

    def send_starting(self, attempt: Attempt) -> None:
        self._starting[attempt] = None
        self._due.set()

    def _take(self) -> Parcel:
        """Makes a request of as much as fits. If anything is left, the next one is due at once."""
        self._cancel_timer()
        parcel = Parcel(WorkRequest(), [], [], [])
        request = parcel.request
        if self._heartbeats or self._costs or self._starting:
            request.heartbeats.extend(attempt.token for attempt in _pop(self._heartbeats))
            parcel.starting = _pop(self._starting)
            request.starting.extend(attempt.token for attempt in parcel.starting)
            for attempt in _pop(self._costs):
                attempt.sent_cost_units = attempt.cost_units
                parcel.costs.append((attempt, attempt.cost_units))
                request.costs.add(token=attempt.token, cost_units=attempt.cost_units)
        size = request.ByteSize()
        for attempt in list(islice(self._results, MAX_RESULTS)):
            result = attempt.results[0]
            result_size = result.ByteSize()
            # A large result goes alone.
            if size and size + result_size > MAX_BATCH_BYTES:
                break
            size += result_size
            del self._results[attempt]
            parcel.results.append((attempt, result))
            request.results.append(result)
        for call in list(islice(self._calls.values(), MAX_RESULTS)):
            call_size = call.ByteSize()
            if size and size + call_size > MAX_BATCH_BYTES:
                break
            size += call_size
            request.step_calls.append(self._calls.pop(call.id))
        if not (self._results or self._calls or self._heartbeats or self._costs or self._starting):
            self._due.clear()
        return parcel

    def acknowledge_result(self, attempt: Attempt) -> None:
        """A stream that is closing may acknowledge a result before this carrier has sent it again."""
        self._results.pop(attempt, None)

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None


def _pop(queue: dict[Attempt, None]) -> list[Attempt]:
    taken = list(islice(queue, MAX_BATCH_SIZE))
    for attempt in taken:
        del queue[attempt]
    return taken
