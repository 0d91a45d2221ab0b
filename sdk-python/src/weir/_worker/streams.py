"""Keeps a worker's streams open, moves tasks between them, and shares the window among them."""

import asyncio
import random
from collections import deque
from collections.abc import Callable

from weir._transport.connection import Connection
from weir._transport.retries import ADMITTED_S, may_have_expired, pause_s
from weir._worker.carrier import Carrier
from weir._worker.options import WorkerOptions
from weir._worker.stream import Listener, Stream
from weir._worker.trouble import Outage
from weir._worker.window import shares
from weir.v1 import worker_service_pb2 as pb

STATE_CACHE_BYTES = 64 * 1024 * 1024
LAST_CLOSE_S = 1


class Streams:
    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        connection: Connection,
        options: WorkerOptions,
        listener: Listener,
    ) -> None:
        self._loop = loop
        self._connection = connection
        self._options = options
        self._listener = listener
        count = len(connection.settings.addresses)
        # The addresses that have no stream, by index. Workers with few slots must not all pick the first.
        self._unused = deque(random.sample(range(count), count))
        self._count = min(count, options.concurrency)
        self._keepers: list[asyncio.Task[None]] = []
        self._calls: dict[Stream, asyncio.Task[None]] = {}
        self._open: list[Stream] = []
        self._parked = Carrier(loop)
        self._size = 0

    @property
    def any_carrier(self) -> Carrier:
        return self._open[0] if self._open else self._parked

    @property
    def is_idle(self) -> bool:
        """Whether the service has acknowledged all that there is to say."""
        return not self._parked.attempts and all(stream.is_idle for stream in self._open)

    def start(self, load: Callable[[], pb.WorkerLoad]) -> None:
        self._keepers = [self._loop.create_task(self._keep_one_open(load)) for _ in range(self._count)]

    def settle(self, size: int, *, rebalance: bool) -> None:
        """Moves tasks off the streams that have ended, and gives the open ones `size` slots in all."""
        before, self._open = self._open, [stream for stream in self._calls if stream.is_open]
        # A stream may bring tasks in the very response that closes it.
        for carrier in (self._parked, *self._calls):
            if carrier.attempts and carrier not in self._open and carrier is not self.any_carrier:
                for attempt in list(carrier.attempts):
                    min(self._open, key=lambda each: len(each.held), default=self._parked).adopt(attempt)
        if size != self._size or before != self._open or (rebalance and self._is_lopsided()):
            self._size = size
            held = [len(stream.held) for stream in self._open]
            for stream, slots in zip(self._open, shares(size, held), strict=True):
                stream.set_slots(slots)

    def note_time(self, passed_s: float) -> None:
        for stream in list(self._calls):
            stream.note_time(passed_s)

    def send_load(self, load: pb.WorkerLoad) -> None:
        for stream in self._open:
            stream.send_load(load)

    async def close(self, heir: Carrier) -> None:
        """Whatever is still not acknowledged goes to `heir`."""
        for keeper in self._keepers:
            keeper.cancel()
        self._parked, parked = heir, self._parked
        for attempt in list(parked.attempts):
            heir.adopt(attempt)
        for stream in list(self._calls):
            # One that never opened has no slots, so no task can be on its way.
            if stream.opened_s is None:
                stream.fail("the worker has stopped")
            stream.close()
        if self._calls:
            await asyncio.wait(self._calls.values(), timeout=LAST_CLOSE_S)
        for call in self._calls.values():
            call.cancel()

    def _is_lopsided(self) -> bool:
        """Whether one stream is full while the others have room enough to give each some."""
        rooms = [stream.slots - len(stream.held) for stream in self._open]
        return len(rooms) > 1 and min(rooms) <= 0 and sum(rooms) >= len(rooms)

    async def _keep_one_open(self, load: Callable[[], pb.WorkerLoad]) -> None:
        outage = Outage(self._options.id, "its stream")
        failures = 0
        while True:
            address = self._unused.popleft()
            lasted_s = 0.0
            try:
                stream = self._start_stream(address, load())
                error = await asyncio.shield(stream.ended)
                lasted_s = self._loop.time() - (stream.opened_s or self._loop.time())
            except Exception as caught:
                error = caught
            self._unused.append(address)
            if lasted_s >= ADMITTED_S:
                failures = 0
                outage.ended()
            # Even these must not be followed up in a tight loop, so only the first in a row has no pause.
            is_routine = error is None or (
                failures == 0 and may_have_expired(error, self._connection.settings)
            )
            if error and not is_routine:
                outage.failed(error)
            if failures or not is_routine:
                await asyncio.sleep(pause_s(failures))
            failures += 1

    def _start_stream(self, address: int, load: pb.WorkerLoad) -> Stream:
        options = self._options
        hello = pb.WorkerHello(
            worker_id=options.id,
            queue=options.queue,
            handlers=[
                pb.Handler(name=each.name, cost_units=each.cost_units) for each in options.handlers.values()
            ],
            state_cache_bytes=STATE_CACHE_BYTES // self._count,
        )
        stream = Stream(self._connection, self._connection.channels[address], self._listener)
        call = self._calls[stream] = self._loop.create_task(
            stream.run(pb.WorkRequest(hello=hello, load=load))
        )
        call.add_done_callback(lambda _: self._calls.pop(stream))
        return stream
