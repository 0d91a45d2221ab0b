"""One call of `Work`."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from typing import Any, Protocol

from grpc import StatusCode, aio

from weir._errors import WeirError
from weir._transport.channel import Channel
from weir._transport.connection import Connection
from weir._transport.methods import method_for
from weir._worker.carrier import Carrier, Parcel
from weir._worker.states import States
from weir.v1.handler_step_pb2 import StepReply
from weir.v1.worker_service_pb2 import LeasedTask, WorkerLoad, WorkRequest, WorkResponse

WORK = method_for(WorkRequest, "stream_stream")

MIN_PATIENCE_S = 1
MAX_SILENCE_S = 35
# How long a stream that is being closed waits for its acknowledgements, and then for the service to end it.
CLOSING_S = 2


class Listener(Protocol):
    def leased(self, carrier: Carrier, task: LeasedTask, state_json: str) -> None: ...
    def stale(self, tokens: Iterable[str]) -> None: ...
    def acknowledged(self, parcel: Parcel) -> None: ...
    def replied(self, reply: StepReply) -> None: ...
    def settle(self) -> None:
        """Follows each batch of the others, and any change in the streams that are open."""


class Stream(Carrier):
    def __init__(self, connection: Connection, channel: Channel, listener: Listener) -> None:
        super().__init__(asyncio.get_running_loop())
        self._connection = connection
        self._channel = channel
        self._listener = listener
        self._states = States()
        self.slots = 0
        self._sent_slots = 0
        self._load: WorkerLoad | None = None
        self._ids = count(1)
        self._unacked: dict[int, Parcel] = {}
        self._silent_s = 0.0
        self._unanswered_s = 0.0
        self._closing_s: float | None = None
        self._failure: asyncio.Future[None] = self._loop.create_future()
        self.opened_s: float | None = None
        """When the first response came."""
        self.is_open = False
        """True from then until the stream fails or begins to close."""
        self.ended: asyncio.Future[Exception | None] = self._loop.create_future()
        """Why the stream takes no more tasks: its error, or None if it is closing."""

    @property
    def is_idle(self) -> bool:
        return not (self.attempts or self._unacked) and self.slots == self._sent_slots

    def set_slots(self, slots: int) -> None:
        if slots != self.slots:
            self.slots = slots
            self._due.set()

    def send_load(self, load: WorkerLoad) -> None:
        self._load = load
        self._due.set()

    def close(self) -> None:
        """Closes the sending side once every request is acknowledged. A reset could lose a task."""
        if self._closing_s is None:
            self._closing_s = 0
            self._due.set()
        self._end(None)

    def note_time(self, passed_s: float) -> None:
        """Counts time in which the worker could have heard from the service."""
        self._silent_s += passed_s
        if self._unacked or self.opened_s is None:
            self._unanswered_s += passed_s
        if self._closing_s is not None:
            self._closing_s += passed_s
            self._due.set()
            if self._closing_s >= 2 * CLOSING_S:
                self.fail("it did not close")
        elif self._silent_s >= MAX_SILENCE_S:
            self.fail(f"silent for {MAX_SILENCE_S} s")
        elif self._unanswered_s >= MIN_PATIENCE_S:
            # The other half of the lease is left for moving the tasks to another stream.
            limits_s = [self._connection.settings.attempt_timeout_s, *(a.lease_s / 2 for a in self.attempts)]
            if self._unanswered_s >= min(limits_s):
                self.fail(f"no answer for {self._unanswered_s:.1f} s")

    def fail(self, reason: str) -> None:
        self._end(WeirError(StatusCode.UNAVAILABLE, f"{self._channel.address}: {reason}"))
        self._failure.cancel()

    async def run(self, hello: WorkRequest) -> None:
        """Returns when the call is over. Its error goes to `ended`."""
        try:
            call = self._channel.start(WORK, None, self._connection.settings.headers(), None)
        except Exception as error:
            self._end(error)
            return
        writing = asyncio.create_task(self._write(call, hello))
        reading = asyncio.create_task(self._read(call))
        try:
            await asyncio.wait([reading, self._failure], return_when=asyncio.FIRST_COMPLETED)
        finally:
            reading.cancel()
            writing.cancel()
            call.cancel()

    async def _write(self, call: Any, hello: WorkRequest) -> None:
        # A write fails only when the call has, and it is the read that learns why.
        with suppress(Exception):
            await call.write(hello)
            while True:
                await self._due.wait()
                if self._closing_s is None:
                    await call.write(self._next_request())
                elif self._unacked and self._closing_s < CLOSING_S:
                    self._due.clear()
                else:
                    await call.done_writing()
                    return

    def _next_request(self) -> WorkRequest:
        parcel = self._take()
        request = parcel.request
        # Tasks that move here count against the slots, so the service must have heard of them all first.
        if self.slots < self._sent_slots or (self.slots > self._sent_slots and not self._heartbeats):
            request.slots = self._sent_slots = self.slots
        if self._load:
            request.load.CopyFrom(self._load)
            self._load = None
        request.id = next(self._ids)
        self._unacked[request.id] = parcel
        return request

    async def _read(self, call: Any) -> None:
        try:
            while (response := await self._connection.outcome(self._channel, call.read())) is not aio.EOF:
                self._receive(response)
            self.fail("the service ended the stream")
        except Exception as error:
            self._end(error)

    def _receive(self, response: WorkResponse) -> None:
        self._silent_s = self._unanswered_s = 0
        if self.opened_s is None:
            self.opened_s = self._loop.time()
            self.is_open = not self.ended.done()
        for task in response.tasks:
            self._listener.leased(self, task, self._states.state_of(task))
        self._listener.stale(response.stale_tokens)
        for request_id in response.acked_ids:
            if parcel := self._unacked.pop(request_id, None):
                self._listener.acknowledged(parcel)
        for reply in response.step_replies:
            self._listener.replied(reply)
        self._states.forget(response.forget_run_ids)
        if response.closing or self._closing_s is not None:
            self.close()
            self._due.set()
        self._listener.settle()

    def _end(self, error: Exception | None) -> None:
        if not self.ended.done():
            self.is_open = False
            self.ended.set_result(error)
            self._listener.settle()
